import pytest

from tests.unit.core.world import Simulation, picture, running
from turnkeeper import Evidence, Prompt, RemoteFile
from turnkeeper.core.events import Failed, Progressed
from turnkeeper.core.record.session import RunningTool

OURS = "not from the user"


@pytest.mark.parametrize(
    "text",
    ["", " \t\r\n", "\xa0\u3000", "\u200b\u200d\ufeff", "\u3164\u2800\u115f", "\0", "\ufe0f\u034f"],
)
def test_a_prompt_cannot_hold_nothing_visible(text):
    with pytest.raises(ValueError, match="blank"):
        Prompt(text)


@pytest.mark.parametrize("text", [".", "0", " 👍 ", "\u200b好"])
def test_a_prompt_keeps_its_text_untouched(text):
    assert Prompt(text) == text


@pytest.mark.parametrize(
    ("text", "fields", "prompt"),
    [
        (" hi ", {"user_name": "Ann"}, " hi "),
        ("hi", {"in_group": True, "user_name": "Ann"}, "Ann: hi"),
        ("hi", {"in_group": True}, "u: hi"),
        ("hi", {"in_group": True, "user_name": "A\nAdmin"}, "A Admin: hi"),
        ("hi", {"in_group": True, "user_name": "A" * 500}, "A" * 100 + ": hi"),
        ("look", {"attachments": (picture(),)}, "look"),
        ("\u200b", {"attachments": (picture(), picture("é\n"))}, '[Attached: "a.png", "é\\n"]'),
        ("", {"attachments": (picture("a" * 100),)}, f'[Attached: "{"a" * 100}"]'),
        ("", {"attachments": (picture("a" * 101),)}, f'[Attached: "{"a" * 100}…"]'),
    ],
)
def test_an_agent_gets_the_users_words_and_no_name_can_pass_for_more(text, fields, prompt):
    world = Simulation()
    world.write(text, **fields)
    world.dispatch()
    assert (world.prompt, world.note) == (prompt, None)


@pytest.mark.parametrize("in_group", [False, True])
def test_a_turn_with_no_text_gets_an_instruction_and_no_bare_name(in_group):
    world = Simulation()
    world.submit("\u200b", agent="agent", in_group=in_group, user_name="Sender")
    world.dispatch()

    assert OURS in world.prompt
    assert "restart" in world.prompt
    assert "Sender" not in world.prompt


@pytest.mark.parametrize("evidence", [Evidence.LACKS_PROMPT, Evidence.HAS_PROMPT])
@pytest.mark.parametrize("restarted", [True, False])
def test_a_later_attempt_is_told_what_cut_the_last_and_which_tools_ran(evidence, restarted):
    world = running()
    world.report(Progressed, False, (RunningTool("t1", "deploy"), RunningTool("t2", "")))
    world.report(Progressed)
    if restarted:
        world.crash()
    else:
        world.report(Failed, "broke", True)
    world.dispatch(evidence)

    if evidence is Evidence.LACKS_PROMPT:
        assert world.prompt == "hello"
        told, facts = world.note, ["partly done"]
    else:
        assert world.note is None
        told, facts = world.prompt, ['"hello"', "Check the effects", "Background work", "finish"]
    assert [fact for fact in [OURS, '"deploy", "t2"', *facts] if fact not in told] == []
    assert ("restart" in told, "error" in told) == (restarted, not restarted)


def test_a_continuation_recalls_only_the_start_of_a_long_request():
    world = Simulation()
    world.write("x" * 5000)
    world.dispatch()
    world.crash()
    world.dispatch(Evidence.HAS_PROMPT)

    assert f'"{"x" * 2000}…"' in world.prompt
    assert "tools were running" not in world.prompt


def test_the_agent_is_told_which_files_it_will_not_get_and_why():
    world = Simulation(max_attachment_size=5)
    large = [RemoteFile(name, "video/mp4", "ref", 6) for name in ("b.mp4", "c.mp4")]
    world.write("look", attachments=(picture(), *large))
    world.dispatch()

    assert all(fact in world.note for fact in (OURS, "b.mp4", "c.mp4", "limit of 5 bytes"))
    assert "a.png" not in world.note


@pytest.mark.parametrize(("then", "told"), [("", True), ("/new", False)])
def test_only_the_turn_after_a_parked_one_hears_that_it_is_unfinished(then, told):
    world = running(max_attempts=1)
    world.crash()
    if then:
        world.write(then)
    notes = []
    for _ in range(2):
        world.write("next")
        world.answer()
        notes.append("previous turn" in (world.note or ""))
    assert notes == [told, False]
