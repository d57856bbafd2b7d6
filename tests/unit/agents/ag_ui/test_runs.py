"""What each event, and each way for a run to end, comes to."""

import gc
from contextlib import suppress

import pytest

from tests.unit.agents.ag_ui.helpers import FINISHED, asks, calls, event, result, says
from turnkeeper import (
    AgentError,
    AgentUnavailable,
    Ask,
    File,
    HistoryEntry,
    Limits,
    Silent,
    Text,
    Tool,
)
from turnkeeper_adapters.agents.ag_ui.attempt import Attempt
from turnkeeper_adapters.agents.ag_ui.run import Run

PNG = File("a.png", "image/png", b"\x89PNG")


def fails(message, **fields):
    return event("RUN_ERROR", message=message, **fields)


async def test_only_the_assistants_own_words_stream(chat, server):
    server.runs = [
        [
            event("SOMETHING_NEW", delta="no"),
            event("CUSTOM", name="other", value=1),
            event("REASONING_MESSAGE_CHUNK", messageId="r", delta="Hm."),
            says("no", role="system"),
            says("no", subagentRunId="sub"),
            says("One \ud83d", "a"),
            event("TEXT_MESSAGE_CHUNK", delta="\ude00"),
            says("Two", "b"),
            FINISHED,
        ]
    ]
    await chat.say()
    assert chat.of(Text) == [Text("One \ud83d"), Text("\ude00"), Text("\n\nTwo")]
    await chat.say("next")
    assert server.contents() == ["hello", "Hm.", "One 😀", "Two", "next"]


async def test_a_call_in_chunks_is_progress_and_comes_back_with_its_signature(chat, server):
    server.runs = [
        [
            event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="refund", delta='{"a": {}'),
            event("TOOL_CALL_CHUNK", delta="}"),
            event(
                "REASONING_ENCRYPTED_VALUE", subtype="tool-call", entityId="c", encryptedValue="s"
            ),
            result("c"),
            result("of no call"),
            FINISHED,
        ]
    ]
    await chat.say()
    assert chat.of(Tool | Silent) == [Tool("c", "refund"), Tool("c", "refund", "done"), Silent()]
    await chat.say()
    [call] = server.latest["messages"][1]["toolCalls"]
    assert (call["function"]["arguments"], call["encryptedValue"]) == ('{"a": {}}', "s")
    assert server.contents("tool") == ["ok"]


async def test_a_call_that_the_server_left_open_is_closed(chat, server):
    server.runs = [[says("Look."), *calls("c"), FINISHED]]
    await chat.say()
    await chat.say()
    assert server.contents("tool") == ["[This call got no result.]"]


async def test_a_snapshot_gives_only_what_is_new_and_was_not_streamed(chat, server):
    texts = [("user", "old"), ("assistant", "Old."), ("user", "hello")]
    texts += [("assistant", "Streamed."), ("assistant", "Not streamed.")]
    messages = [{"id": text, "role": role, "content": text} for role, text in texts]
    server.runs = [[says("Streamed."), event("MESSAGES_SNAPSHOT", messages=messages), FINISHED]]
    assert await chat.say() == "Streamed.\n\nNot streamed."


async def test_a_result_is_the_answer_where_there_is_no_text(chat, server):
    server.runs = [[event("RUN_FINISHED", result={"total": 3})]]
    assert await chat.say() == '{"total": 3}'


async def test_an_empty_run_fails_and_a_retry_runs_it_again(chat, server):
    server.runs = [[FINISHED]]
    with pytest.raises(AgentError, match="nothing in it") as caught:
        await chat.say()
    assert (caught.value.retry, await chat.recover()) == (False, "Fine.")
    assert len({request["messages"][-1]["id"] for request in server.requests}) == 2


async def test_state_is_carried_with_the_changes_that_fit(chat, server, host):
    changes = [{"op": "add", "path": "/list/-", "value": 2}, {"op": "remove", "path": "/none"}]
    state = [event("STATE_SNAPSHOT", snapshot={"list": [1]}), event("STATE_DELTA", delta=changes)]
    server.runs = [[*state, says("Done."), FINISHED]]
    for _ in range(3):
        await chat.say()
    assert (server.latest["state"], len(host.warnings)) == ({"list": [1, 2]}, 1)


async def test_the_prompt_has_its_note_quote_and_files_and_later_only_their_names(chat, server):
    files = (PNG, File("a.txt", "text/plain", b"words"), File("a.zip", "application/zip", b""))
    server.runs = [[asks()]]
    await chat.say(
        "look", attachments=files, note="Note.", lasting_note="Note.", quoted="that", user="ada"
    )
    first, resumed = server.requests
    text, image = first["messages"][0]["content"]
    quotation = chat.request.context_in_words()
    assert "\n> that\n" in quotation
    assert text["text"].startswith(f"Note.\n\n{quotation}\n\nlook\n\n")
    assert ("\nwords\n" in text["text"], "a.zip" in text["text"]) == (True, True)
    assert image["source"] == {"type": "data", "value": "iVBORw==", "mimeType": "image/png"}
    assert resumed["messages"] == first["messages"]
    assert first["forwardedProps"]["turnkeeper"]["user"] == "ada"
    await chat.say()
    named = [f"[Attached file, no longer shown: {file.name}]" for file in files]
    assert server.contents()[0] == "\n\n".join(["Note.", quotation, "look", *named])


async def test_history_is_the_latest_turns_with_what_the_chat_said_meanwhile(chat, server):
    for text in "abcd":
        await chat.say(text)
    await chat.say("f", history=(HistoryEntry("user", "e"), HistoryEntry("assistant", "E")))
    assert server.contents() == ["c", "Fine.", "d", "Fine.", "e", "E", "f"]


async def test_old_turns_give_way_before_the_store_refuses_them(chat, host):
    host.limits = Limits(step_data=10_000)
    for text in "abc":
        await chat.say(text * 1000)
    assert len(chat.request.checkpoint) <= 2500


@pytest.mark.parametrize(
    ("run", "reason", "retry", "declined"),
    [
        ([fails("Oops")], "ended with an error", False, None),
        ([fails("No", code="content_filter")], "content filter", False, "filtered"),
        ([fails("status_code: 429, body: {'code': 'insufficient_quota'}")], "quota", False, None),
        ([fails("maximum context length")], "does not fit", False, "too_large"),
        ([says("Half"), fails("Overloaded")], "ended with an error", True, None),
        ([event("RUN_FINISHED", outcome={"type": "cancelled"})], "cancelled", False, None),
        ([says("Half")], "ended before its answer did", True, None),
        ([["a list"]], "not an object", False, None),
        ([event("MESSAGES_SNAPSHOT", messages=[1])], "not AG-UI", False, None),
        ([event("RUN_FINISHED", outcome={"type": "interrupt"})], "by what", False, None),
        ([asks(responseSchema={"type": "string"})], "more than a yes or a no", False, None),
        (200, "not a stream of events", False, None),
        (404, "HTTP 404", False, None),
    ],
)
async def test_a_run_that_goes_wrong(chat, server, run, reason, retry, declined):
    server.runs = [run]
    with pytest.raises(AgentError, match=reason) as caught:
        await chat.say()
    assert (caught.value.retry, caught.value.declined) == (retry, declined)
    assert await chat.say() == "Fine."


async def test_an_overloaded_model_is_waited_for_with_nothing_that_passes_for_progress(
    chat, server
):
    server.runs = [[says("So."), *calls("c"), result("c")], [fails("Error code: 429 - Slow down")]]
    with pytest.raises(AgentError):
        await chat.say()
    steps = chat.request.steps
    with pytest.raises(AgentUnavailable) as caught:
        await chat.recover()
    assert (caught.value.taken, chat.request.steps, chat.of(Text)) == (True, steps, [])
    assert await chat.recover() == "So.\n\nFine."


async def test_a_refused_request_is_made_lighter(chat, server):
    for text in "ab":
        await chat.say(text)
    server.runs = [413, [fails("It does not support image input")]]
    assert await chat.say("c", attachments=(PNG,)) == "Fine."
    earlier, prompt = server.contents("user")
    assert (earlier, "a.png (image/png). Its content cannot be shown" in prompt) == ("b", True)


DOUBLING = [{"op": "copy", "from": "", "path": f"/{number}"} for number in range(60)]


@pytest.mark.parametrize(
    "run",
    [[says("x" * 6000)], [says("x" * 1000)] * 6, [event("STATE_DELTA", delta=DOUBLING)]],
    ids=["one event", "many", "a state that doubles"],
)
async def test_output_past_the_limit_is_refused(chat, server, host, run):
    host.limits, server.runs = Limits(body=5000), [[*run, FINISHED]]
    with pytest.raises(AgentError, match="5000 bytes"):
        await chat.say()


def fields(**types):
    return {"type": "object", "properties": {name: {"type": it} for name, it in types.items()}}


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        (None, {"approved": False}),
        ({"type": "boolean"}, False),
        (fields(confirm="boolean", why="string"), {"confirm": False}),
    ],
)
async def test_a_denial_has_the_form_that_was_asked_for(chat, server, schema, payload):
    chat.approves = False
    server.runs = [
        [*calls("c", arguments='{"order": 7}'), asks(toolCallId="c", responseSchema=schema)]
    ]
    await chat.say()
    assert [ask.text for ask in chat.of(Ask)] == ['Sure?\nrefund {"order": 7}']
    assert server.latest["resume"] == [
        {"interruptId": "i1", "status": "resolved", "payload": payload}
    ]


@pytest.mark.parametrize(("words", "added"), [("refund?", '\nrefund {"n": 7}'), ("refund 7?", "")])
async def test_a_question_shows_the_arguments_that_its_words_lack(chat, server, words, added):
    server.runs = [[*calls("c", arguments='{"n": 7}'), asks(toolCallId="c", message=words)]]
    await chat.say()
    assert [ask.text for ask in chat.of(Ask)] == [words + added]


async def test_the_same_question_again_is_another_question_and_not_for_ever(chat, server):
    server.runs = [[asks()]] * 101
    with pytest.raises(AgentError, match="after 100 runs"):
        await chat.say()
    assert len({ask.id for ask in chat.of(Ask)}) == 99


async def test_check_fails_where_turns_did(chat, server):
    assert "HTTP 405" in await chat.agent.check()
    server.runs = [405]
    with pytest.raises(AgentError):
        await chat.say()
    with pytest.raises(AgentError, match="405"):
        await chat.agent.check()


@pytest.mark.parametrize("run", [[says("Fine."), FINISHED], [fails("Oops")], [says("Half")], 500])
async def test_a_turn_lets_go_of_its_files_without_the_cycle_collector(chat, server, run):
    server.runs = [run]
    gc.collect()
    gc.disable()
    try:
        with suppress(AgentError):
            await chat.say(attachments=(PNG,))
        assert not [each for each in gc.get_objects() if type(each) in (Attempt, Run)]
    finally:
        gc.enable()
