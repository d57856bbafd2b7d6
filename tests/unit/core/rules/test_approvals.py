"""An answer counts for one request of one call, or for none."""

import pytest

from tests.unit.core.world import Simulation, notice, running
from turnkeeper import Traits
from turnkeeper.core.events import Asked, Failed, WorkChanged
from turnkeeper.core.step import next_wake


def ask(world, ask_id="q", text="delete it", timeout=60):
    """Have the agent ask and the chat show the question. Gives its code."""
    world.report(Asked, ask_id, text, timeout)
    world.read()
    return world.shown[-1][0].buttons[0].command.split()[1]


@pytest.mark.parametrize("how", ["bare", "with its code", "by button"])
@pytest.mark.parametrize(
    ("command", "verdict", "approved"), [("/approve", "approved", True), ("/deny", "denied", False)]
)
def test_a_question_is_shown_and_answered_once(command, verdict, approved, how):
    world = running()
    code = ask(world)
    assert world.texts == [notice("approval", request="delete it", code=code)]
    buttons = {button.label: button for button in world.shown[0][0].buttons}
    for _ in range(2):
        if how == "by button":
            world.press(buttons[notice(f"{command[1:]}_button")])
        else:
            world.write(command if how == "bare" else f"{command} {code.upper()}")

    assert world.decisions == [("q", approved)]
    assert world.read() == [notice(verdict), notice("approval_stale")]
    assert world.entries(world.message, "asked", "detail") == ["delete it"]
    assert world.entries(world.message, "decided", "reason") == [f"{verdict} by u"]


def test_two_open_questions_need_a_code():
    world = running()
    codes = [ask(world, "q1"), ask(world, "q2")]
    for command in ("/approve", "/approve 000000", f"/deny {codes[1]}", "/approve"):
        world.write(command)

    assert world.read()[:2] == [
        notice("approval_unclear", codes=", ".join(codes)),
        notice("approval_stale"),
    ]
    assert world.decisions == [("q2", False), ("q1", True)]


def test_an_answer_that_was_sent_before_the_question_does_not_count():
    world = running()
    world.receive("/approve")
    world.now += 1
    world.report(Asked, "q", "delete it", 60)
    assert (world.decisions, world.read()[-1]) == ([], notice("approval_stale"))


def test_a_question_that_nobody_answers_is_denied_on_time():
    world = running()
    code = ask(world, "q1", timeout=60)
    ask(world, "q2", timeout=90)
    assert world.wait == 60
    world.sleep(59)
    assert world.decisions == []
    world.sleep(1)

    assert (world.decisions, world.wait) == ([("q1", False)], 30)
    assert world.read() == [notice("approval_timed_out", code=code)]
    assert "nobody answered" in world.entries(world.message, "decided", "reason")[0]


def time_out(world):
    world.sleep(60)


def crash(world):
    world.crash()
    world.dispatch()


def error(world):
    world.report(Failed, "it broke", True)
    world.dispatch()


@pytest.mark.parametrize("lapse", [time_out, crash, error])
@pytest.mark.parametrize(("text", "bare_counts"), [("delete it", True), ("drop the table", False)])
def test_a_late_answer_to_a_lapsed_question_approves_nothing_else(lapse, text, bare_counts):
    world = running()
    old = ask(world)
    lapse(world)
    new = ask(world, text=text)
    world.write(f"/approve {old}")
    assert ("q", True) not in world.decisions
    world.write("/approve")
    assert (("q", True) in world.decisions) is bare_counts
    world.write(f"/approve {new}")
    assert world.decisions.count(("q", True)) == 1


@pytest.mark.parametrize(
    ("asker", "answerer", "counts"),
    [("ann", "ann", True), ("ann", "bob", False), ("ann", "boss", True), (None, "bob", True)],
)
def test_in_a_group_only_the_asker_or_a_listed_user_answers(asker, answerer, counts):
    world = Simulation(allow={"c1", "boss"})
    if asker:
        world.write("hello", user=asker, in_group=True)
    else:
        world.submit("from the operator")
    world.dispatch()
    ask(world)
    world.write("/approve", user=answerer, in_group=True)

    assert bool(world.decisions) is counts
    assert world.read() == [notice("approved" if counts else "approval_not_yours")]


@pytest.mark.parametrize("standing", [True, False])
def test_a_standing_answer_asks_nobody_and_is_in_the_timeline(standing):
    world = running()
    world.report(Asked, "q", "delete it", 60, standing)
    assert (world.decisions, world.read()) == ([("q", standing)], [])
    assert "setting" in world.entries(world.message, "decided", "reason")[0]


def test_the_seventeenth_open_question_is_denied():
    world = running()
    for number in range(17):
        world.report(Asked, f"q{number}", "delete it", 60)
    assert (world.decisions, len(world.read())) == ([("q16", False)], 16)
    assert "too many" in world.entries(world.message, "decided", "reason")[0]


@pytest.mark.parametrize(("length", "end"), [(3000, ""), (3007, "… (7 more characters)")])
def test_a_long_question_says_what_was_cut_and_has_its_buttons_at_the_end(length, end):
    world = running(traits=Traits(max_text=2000))
    code = ask(world, text="x" * length)
    assert "".join(world.texts) == notice("approval", request="x" * 3000 + end, code=code)
    assert [len(part.buttons) for part, _ in world.shown] == [0, 2]


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize(("idle", "outcome"), [(99, None), (100, "parked")])
def test_a_turns_age_counts_from_its_question_or_the_answer(answered, idle, outcome):
    world = running(max_age=100)
    world.now += 90
    ask(world, timeout=1000)
    if answered:
        world.now += 90
        world.write("/approve")
    world.now += idle
    crash(world)
    assert world.outcome(world.message) == outcome


def test_a_question_ends_with_the_call_that_asked_it():
    world = running()
    code = ask(world)
    world.crash()
    world.write(f"/approve {code}")
    assert (world.decisions, world.read()) == ([], [notice("approval_stale")])


def test_a_session_wakes_for_each_of_its_deadlines_in_turn():
    world = running(work_timeout=30)
    world.report(WorkChanged, "w", "a build", True)
    ask(world, timeout=60)
    wakes = [next_wake(world.session, after=world.now + seconds) for seconds in (0, 30, 60)]
    assert wakes == [world.now + 30, world.now + 60, None]
