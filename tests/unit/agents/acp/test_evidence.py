"""Reopening a session, and what it shows of a turn that was cut."""

import shutil

import pytest

from tests.unit.agents.acp.helpers import hangs, keeps_then_hangs, stop
from turnkeeper import Bound, Evidence, File, HistoryEntry
from turnkeeper_adapters.agents.acp.replay import Replay, marker, turn_key

PHOTO = File("cat.png", "image/png", b"\x89PNG")
HISTORY = (HistoryEntry("user", "I am Ada"), HistoryEntry("assistant", "Hello, Ada"))


@pytest.fixture
def cut(chat, fake, build):
    async def cut_a_turn(behaviour, text="yes", **fields):
        fake.script(behaviour)
        before = len(fake.prompts)
        turn = chat.begin(text, **fields)
        await fake.until(lambda: len(fake.prompts) > before)
        await stop(turn)
        await chat.restart(build)

    return cut_a_turn


@pytest.mark.parametrize(
    ("behaviour", "evidence"),
    [(hangs, Evidence.LACKS_PROMPT), (keeps_then_hangs, Evidence.HAS_PROMPT)],
)
async def test_one_yes_is_told_from_another(chat, cut, behaviour, evidence):
    await chat.say("yes")
    await cut(behaviour, "yes", attachments=(PHOTO,))
    assert await chat.examine() is evidence


async def test_a_turn_without_a_binding_needs_no_process(chat, fake):
    chat.turn()
    assert await chat.examine() is Evidence.LACKS_PROMPT
    assert not fake.processes


async def test_an_earlier_turns_files_and_a_later_continuation_prove_nothing(chat, fake, cut):
    await chat.say(attachments=(PHOTO,))
    fake.keeps_attachments = False
    await cut(keeps_then_hangs, attachments=(PHOTO,), turn_id="cut")
    await cut(keeps_then_hangs, "[Go on]", mode="continue", turn_id="cut")
    assert await chat.examine() is Evidence.HAS_TEXT_ONLY


async def test_a_link_into_another_replicas_folder_is_a_lost_attachment(chat, cut, host):
    await cut(keeps_then_hangs, attachments=(File("a.zip", "application/zip", b"\0"),))
    assert await chat.examine() is Evidence.HAS_PROMPT
    shutil.rmtree(host.state_dir / "acp")
    assert await chat.examine() is Evidence.HAS_TEXT_ONLY


@pytest.mark.parametrize(
    ("kind", "evidence"),
    [("user_message_chunk", Evidence.HAS_PROMPT), ("agent_message_chunk", Evidence.LACKS_PROMPT)],
)
def test_a_marker_counts_in_any_pieces_but_only_from_the_user(kind, evidence):
    replay = Replay("t1")
    for letter in "yes" + marker("t1", 0):
        replay.take({"sessionUpdate": kind, "content": {"type": "text", "text": letter}})
    assert replay.evidence is evidence


@pytest.mark.parametrize(
    ("positions", "evidence"), [((1, 2), Evidence.HAS_PROMPT), ((2, 2), Evidence.HAS_TEXT_ONLY)]
)
def test_a_file_that_comes_back_as_text_is_known_by_its_path(positions, evidence):
    replay = Replay("t1")
    files = [f"[/state/{turn_key('t1')}/{position}-a.txt]\nwords" for position in positions]
    for text in [*files, marker("t1", 2)]:
        content = {"type": "text", "text": text}
        replay.take({"sessionUpdate": "user_message_chunk", "content": content})
    assert replay.evidence is evidence


async def test_an_agent_that_only_resumes_keeps_its_session_and_cannot_tell(chat, fake, cut):
    fake.can = {"resume"}
    await chat.say()
    await cut(keeps_then_hangs)
    assert await chat.examine() is Evidence.CANNOT_TELL
    await chat.say(history=HISTORY)
    assert len(fake.sessions()) == 1
    assert "Ada" not in fake.prompts[-1].text


@pytest.mark.parametrize(
    ("can", "unknown_session", "loads"),
    [
        pytest.param({"load"}, -32002, 1, id="not found"),
        pytest.param({"load"}, None, 1, id="loads as empty"),
        pytest.param({"load", "list"}, -32603, 1, id="fails and is unlisted"),
        pytest.param({"load"}, -32603, 3, id="keeps failing"),
        pytest.param({"resume"}, -32601, 0, id="resume is not what it claims"),
        pytest.param(set(), None, 0, id="cannot reopen"),
    ],
)
async def test_a_lost_session_is_replaced_once_and_seeded(
    chat, fake, cut, can, unknown_session, loads, monkeypatch
):
    monkeypatch.setattr("turnkeeper_adapters.agents.acp.opening._PAUSES", (0, 0))
    fake.can, fake.unknown_session = can, unknown_session
    await chat.say()
    await cut(keeps_then_hangs)
    fake.forget()
    assert await chat.examine() is Evidence.LACKS_PROMPT
    await chat.say("yes", mode="replay", history=HISTORY)
    assert [bound.lost for bound in chat.of(Bound)] == [True, False]
    assert 'user: "I am Ada"\nassistant: "Hello, Ada"' in fake.prompts[-1].texts[0]
    await chat.say(history=HISTORY)
    assert "Ada" not in fake.prompts[-1].text
    assert (fake.calls.count("load"), fake.calls.count("new")) == (loads, 2)


async def test_one_internal_error_does_not_lose_a_listed_session(chat, fake, cut, host):
    await cut(keeps_then_hangs)
    fake.append("first_page", {"cwd": str(host.config_dir)})
    fake.fail("load", -32603)
    assert await chat.examine() is Evidence.HAS_PROMPT


async def test_an_agent_that_fails_at_everything_keeps_its_binding(chat, fake, build):
    await chat.say()
    await chat.restart(build)
    fake.fail("load", -32002)
    fake.fail("new", -32603)
    assert (await chat.failure()).retry
    await chat.say()
    assert len(fake.sessions()) == 1


async def test_a_session_in_which_nothing_finished_is_no_loss(chat, fake, cut):
    await cut(hangs, history=HISTORY)
    await chat.say(mode="replay", history=HISTORY)
    assert not any(bound.lost for bound in chat.of(Bound))
    assert "Ada" in fake.prompts[-1].text


async def test_a_binding_of_another_kind_of_agent_is_a_lost_session(chat):
    chat.binding = "context-17"
    await chat.say()
    assert chat.of(Bound)[0].lost


async def test_a_session_is_loaded_under_the_folder_in_which_it_began(chat, fake, build, host):
    await chat.say()
    (host.config_dir / "moved").mkdir()
    await chat.restart(build, cwd="moved")
    await chat.say()
    assert len(fake.sessions()) == 1


@pytest.mark.parametrize("forgotten", [True, False])
async def test_a_continuation_says_what_was_asked_where_that_is_lost(chat, fake, cut, forgotten):
    await cut(keeps_then_hangs, "the task", turn_id="cut")
    if forgotten:
        fake.forget()
    await chat.say("[Go on]", mode="continue", turn_id="cut", original_text="the task")
    assert ("in full:\nthe task" in fake.prompts[-1].text) is forgotten


async def test_a_load_outlasts_a_stopped_turn_and_still_leaks_nothing(chat, fake, build, host):
    await chat.say("old")
    await chat.restart(build)
    loading = fake.hold("load")
    turn = chat.begin("stopped")
    await fake.until(lambda: "load" in fake.calls)
    await stop(turn)
    turn = chat.begin("new")
    loading.set()
    assert await turn == "re: new"
    assert fake.calls.count("load") == 1
    assert not host.holds["s1"].stirred.is_set()
