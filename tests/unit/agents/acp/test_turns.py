"""What goes into a prompt, and what comes out of it."""

import json
import os
from base64 import b64encode

import pytest
from acp import RequestError, schema

from tests.unit.agents.acp.helpers import Chat, hangs, never_stops, stop, until
from turnkeeper import (
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    Ask,
    Bound,
    CutOff,
    File,
    Silent,
    Tool,
    Usage,
    Work,
    well_formed,
)

PHOTO = File("cat.png", "image/png", b"\x89PNG\r\n")
NOTES = File("notes.txt", "text/plain", "naïve".encode())
VOICE = File("hi.ogg", "audio/ogg", b"OggS\0")
ARCHIVE = File("a.zip", "application/zip", b"PK\0\xff")


@pytest.mark.parametrize(
    ("total", "counted"), [(110, Usage(100, 10)), (160, Usage(150, 10)), (164, Usage(150, 14))]
)
async def test_cached_and_thought_tokens_count_once(chat, fake, total, counted):
    parts = {"cached_read_tokens": 30, "cached_write_tokens": 20, "thought_tokens": 4}
    fake.usage = schema.Usage(total_tokens=total, input_tokens=100, output_tokens=10, **parts)
    await chat.say()
    assert chat.of(Usage) == [counted]


async def test_the_session_is_bound_before_it_is_prompted(chat, fake, host):
    events = chat.agent.run(chat.turn())
    while not isinstance(bound := await anext(events), Bound):
        assert bound == Alive()
    await fake.processes[0].round_trip()
    assert fake.calls == ["initialize", "new"]
    assert json.loads(bound.value) == {"session": fake.sessions()[0], "cwd": str(host.config_dir)}
    await events.aclose()


async def test_later_turns_use_the_same_session(chat, fake):
    assert [await chat.say("one"), await chat.say("two")] == ["re: one", "re: two"]
    assert fake.calls == ["initialize", "new", "prompt", "prompt"]
    assert not chat.of(Bound)


async def test_the_users_text_has_a_block_to_itself(chat, fake):
    text = "  /review \n\tthis  "
    await chat.say(text, note="[A note]", quoted="one\ntwo")
    note, quoted, spoken, marker = fake.prompts[0].texts
    assert (note, spoken) == ("[A note]\n\n", text)
    assert quoted == chat.request.context_in_words() + "\n\n"
    assert "> one\n> two\n" in quoted
    assert marker.startswith("\n\n[Turnkeeper turn ")


@pytest.mark.parametrize(
    ("can", "files", "types"),
    [
        ({"image", "audio"}, (PHOTO, VOICE), ["image", "audio"]),
        ({"image"}, (File("a.svg", "image/svg+xml", b"<svg/>"),), ["resource_link"]),
        ({"embeddedContext"}, (NOTES, ARCHIVE), ["resource", "resource_link"]),
        ({"image", "embeddedContext"}, (PHOTO, NOTES), ["resource_link", "resource"]),
        (set(), (PHOTO,), ["resource_link"]),
        (set(), (NOTES, VOICE), ["resource_link", "resource_link"]),
    ],
)
async def test_files_go_in_by_the_agents_capabilities(chat, fake, can, files, types):
    fake.can = can
    await chat.say(attachments=files)
    assert [block["type"] for block in fake.prompts[0].blocks[1:-1]] == types
    assert fake.prompts[0].files == [file.data for file in files]


async def test_any_file_name_is_kept_harmless(chat, fake, host):
    names = ["../../x", "..", "", "$(rm) `a`;\n", "same", "same", "𝒳" * 300]  # noqa: RUF001
    files = tuple(File(name, "a/b", b"\0%d" % at) for at, name in enumerate(names))
    await chat.say(attachments=files)
    assert fake.prompts[0].files == [file.data for file in files]
    (folder,) = (host.state_dir / "acp" / "default").iterdir()
    assert len(list(folder.iterdir())) == len(files)
    assert not set("".join(path.name for path in folder.iterdir())) & set("$()`; \n")


async def test_linked_files_survive_a_restart_until_they_are_old(chat, build, host):
    await chat.say(attachments=(ARCHIVE,))
    (old,) = host.state_dir.rglob("*.zip")
    os.utime(old.parent, (1, 1))
    await chat.say(attachments=(ARCHIVE,))
    await chat.restart(build)
    await until(lambda: not old.parent.exists())
    assert len(list(host.state_dir.rglob("*.zip"))) == 1


async def test_thoughts_and_tools_stay_out_of_the_answer(chat, fake):
    async def works(prompt):
        await prompt.think("private")
        await prompt.say("Let me ")
        await prompt.say("look.")
        await prompt.start_tool("1", "ls\n-l")
        await prompt.end_tool("1")
        await prompt.say("Found.\n", messageId="a")
        await prompt.say("Bye.", messageId="b")

    fake.script(works)
    assert await chat.say() == "Let me look.\n\nFound.\n\nBye."
    assert chat.of(Tool) == [Tool("1", "ls -l"), Tool("1", "ls -l", "done")]


async def test_an_emoji_may_be_cut_between_chunks(chat, fake):
    async def splits(prompt):
        for half in "\ud83d", "\ude00":
            content = {"type": "text", "text": half}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            params = {"sessionId": prompt.id, "update": update}
            line = json.dumps({"method": "session/update", "params": params})
            prompt.process.write(line.encode() + b"\r\n")

    fake.script(splits)
    assert well_formed(await chat.say()) == "😀"


async def test_an_image_in_the_answer_becomes_a_file(chat, fake):
    content = {"type": "image", "mimeType": "image/png", "data": b64encode(b"dots").decode()}
    fake.script(lambda prompt: prompt.update("agent_message_chunk", content=content))
    await chat.say()
    assert chat.of(File) == [File("image.png", "image/png", b"dots")]


@pytest.mark.parametrize(
    ("reason", "by"),
    [("max_tokens", "length"), ("max_turn_requests", "steps"), ("refusal", "refusal")],
)
async def test_an_answer_that_was_cut_off_says_so(chat, fake, reason, by):
    async def stops(prompt):
        await prompt.say("Half")
        return reason

    fake.script(stops)
    assert await chat.say() == "Half"
    assert chat.of(CutOff) == [CutOff(by)]


async def test_only_a_turn_that_did_something_may_be_silent(chat, fake):
    fake.script(lambda prompt: prompt.think("hm"), lambda prompt: prompt.start_tool("1", "ls"))
    await chat.say()
    assert not chat.of(Silent)
    await chat.say()
    assert chat.of(Silent)


def failing(error, first_words=None):
    async def behaviour(prompt):
        if first_words:
            await prompt.say(first_words)
        raise error

    return behaviour


@pytest.mark.parametrize(
    "error",
    [
        RequestError(429, "Try again later."),
        RequestError.internal_error({"details": 'API Error: 529 {"type": "overloaded_error"}'}),
    ],
)
async def test_an_overloaded_model_is_waited_for_unless_it_had_answered(chat, fake, error):
    fake.script(failing(error), failing(error, "So far"))
    waiting = await chat.failure(kind=AgentUnavailable)
    assert (waiting.taken, waiting.retry_after) == (True, 30)
    assert (await chat.failure()).retry


async def test_a_full_context_is_not_tried_again(chat, fake):
    fake.script(failing(RequestError.internal_error({"message": "Prompt is too long"})))
    error = await chat.failure()
    assert (error.declined, error.retry) == ("too_large", False)


@pytest.mark.parametrize(("can", "retry"), [({"load"}, True), ({"resume"}, False), (set(), False)])
async def test_a_failed_prompt_is_retried_only_with_evidence(chat, fake, can, retry):
    async def fails(prompt):
        raise RequestError.internal_error({"details": "the model said no"})

    fake.can = can
    fake.script(fails)
    error = await chat.failure()
    assert (error.reason, error.retry) == (
        "the agent answered session/prompt with error -32603",
        retry,
    )
    assert "the model said no" in error.detail
    assert await chat.say("again") == "re: again"


async def test_a_prompt_that_the_agent_cancels_by_itself_was_interrupted(chat, fake):
    async def gives_up(prompt):
        await prompt.say("Half")
        return "cancelled"

    fake.script(gives_up)
    await chat.failure(kind=AgentInterrupted)


@pytest.mark.parametrize(
    ("kinds", "approved", "chosen"),
    [
        (("allow_always", "reject_once", "allow_once"), True, "allow_once"),
        (("reject_always", "allow_once", "reject_once"), False, "reject_once"),
        (("reject_once", "allow_always"), True, "allow_always"),
        (("allow_once",), False, "cancelled"),
    ],
)
async def test_permission_is_answered_by_the_kind_of_option(chat, fake, kinds, approved, chosen):
    async def asks(prompt):
        await prompt.start_tool("1", "bash", rawInput={"command": "rm -r build"})
        await prompt.say(await prompt.ask("1", kinds))

    fake.script(asks)
    turn = chat.begin()
    ask = await chat.first(Ask)
    assert ask.text == 'bash\n{"command": "rm -r build"}'
    await chat.agent.decide(chat.request, ask.id, approved=approved)
    assert await turn == chosen


async def test_an_approved_tool_is_running_even_if_the_agent_never_says_so(chat, fake):
    async def only_asks(prompt):
        await prompt.ask("1", title="make")

    fake.script(only_asks)
    turn = chat.begin()
    await chat.agent.decide(chat.request, (await chat.first(Ask)).id, approved=True)
    await turn
    assert chat.of(Tool | Work) == [Tool("1", "make")]


async def test_a_question_says_how_much_of_a_long_input_it_leaves_out(chat, fake):
    fake.script(lambda prompt: prompt.ask("1", title="write", raw_input="x" * 5000))
    turn = chat.begin()
    text = (await chat.first(Ask)).text
    assert text.endswith(f"({5001 - text.count('x')} more characters are not shown)")
    await stop(turn)


async def test_a_question_shows_the_edit_that_an_earlier_update_described(chat, fake):
    async def edits(prompt):  # As codex-acp does.
        change = {"type": "diff", "path": "/p/a.py", "oldText": "a\nb\n", "newText": "a\nc\n"}
        new = {"type": "diff", "path": "/p/.env", "newText": "KEY=1"}
        await prompt.start_tool("1", "Editing files", content=[change, new])
        await prompt.ask("1", kind="edit")

    fake.script(edits)
    turn = chat.begin()
    assert (await chat.first(Ask)).text == (
        "Editing files\nChange /p/a.py\nWrite /p/.env\nIn /p/a.py:\n-b\n+c\nIn /p/.env:\n+KEY=1"
    )
    await stop(turn)


async def test_a_cancelled_turn_withdraws_its_questions_and_its_late_output(chat, fake):
    outcomes = []

    async def lingers(prompt):
        outcomes.append(await prompt.ask("1", title="bash"))
        await prompt.hang()
        await until(lambda: chat.request.text == "next")
        await prompt.say("late")
        await prompt.start_tool("2", "late")
        outcomes.append(await prompt.ask("2"))
        return "cancelled"

    fake.script(lingers)
    turn = chat.begin()
    await chat.first(Ask)
    await stop(turn)
    assert await chat.say("next") == "re: next"
    assert outcomes == ["cancelled", "cancelled"]
    assert not chat.of(Tool | Ask)


async def test_a_process_that_ignores_a_cancel_is_replaced(build, fake):
    chat = Chat(await build(cancel_timeout=0.1))
    fake.script(never_stops)
    turn = chat.begin()
    stuck = await fake.held()
    await stop(turn)
    assert await chat.say("next") == "re: next"
    assert fake.prompts[1].id == stuck.id
    assert fake.prompts[1].process.survivors == []


async def test_an_ignored_cancel_costs_a_busy_neighbour_nothing(build, fake):
    agent = await build(cancel_timeout=0.1)
    chat, neighbour = Chat(agent), Chat(agent, "s2")
    await chat.say()
    fake.script(hangs, never_stops)
    busy = neighbour.begin()
    await fake.held()
    turn = chat.begin()
    await fake.until(lambda: len(fake.prompts) == 3)
    await stop(turn)
    assert await chat.say("next") == "re: next"
    assert chat.of(Bound)[0].lost
    assert len(fake.processes) == 1
    await stop(busy)
