"""Work that outlasts its turn. After a restart, its agent is told to check on it."""

import pytest

from tests.unit.core.world import HOUR, notice, running
from turnkeeper.core.events import Answered, Claimed, Progressed, WorkChanged, WorkLost
from turnkeeper.core.record.session import RunningTool


def working(**policy):
    """An idle chat, whose agent has left a build running."""
    world = running(agents={"agent", "other"}, **policy)
    world.report(WorkChanged, "w", "a build", True)
    world.report(Answered, "started")
    world.read()
    return world


def report(world, *changes, agent="agent"):
    """A turn in which that agent starts or ends work."""
    world.submit(agent=agent)
    world.dispatch()
    for change in changes:
        world.report(WorkChanged, *change)
    world.report(Answered, "")


def checks(world):
    """Restart, and give the agent and the titles of each check that follows."""
    before = len(world.calls)
    world.crash()
    while world.turn:
        world.answer()
    return [(call.agent, [tool.title for tool in call.tools]) for call in world.calls[before:]]


@pytest.mark.parametrize(
    "loss", [Claimed(abandoned=True), Claimed(abandoned=False), WorkLost("agent")]
)
def test_an_agent_is_told_once_to_check_on_work_that_may_have_died(loss):
    world = working()
    world.sleep(2 * HOUR)
    world.apply(WorkLost("other"))
    assert world.turn is None
    world.apply(loss)
    cue = world.turn.lead
    assert (world.labels, cue.received_at) == ({cue.key: "queued"}, world.now)
    world.answer("it is built")

    assert all(fact in world.prompt for fact in ("not from the user", "restart", '"a build"'))
    assert (world.calls[-1].mode, world.read()[-1]) == ("continue", "it is built")
    assert "background work" in world.entries(cue, "received", "reason")[0]
    assert (world.outcome(cue), checks(world)) == ("answered", [])


def test_each_agent_checks_on_its_own_open_work_in_one_turn():
    world = working()
    report(world, ("w", "a crawl", True), agent="other")
    report(world, ("x", "a test", True), ("y", "a lint", True), ("y", "", False))
    assert checks(world) == [("agent", ["a build", "a test"]), ("other", ["a crawl"])]


def test_at_most_fifty_pieces_of_work_are_kept():
    world = working()
    report(world, *((str(number), "a job", True) for number in range(50)))
    assert checks(world) == [("agent", ["a build", *["a job"] * 49])]


def test_work_is_forgotten_at_work_timeout():
    world = working(work_timeout=100)
    assert world.wait == 100
    world.sleep(100)
    assert (world.wait, world.session.work, checks(world)) == (None, (), [])


@pytest.mark.parametrize(("ends", "left"), [("w", ["a test"]), (None, ["a build", "a test"])])
def test_a_turn_that_reports_the_end_of_work_closes_it(ends, left):
    world = working()
    report(world, ("x", "a test", True))
    world.submit("the build is done", ends_work=ends)
    world.answer()
    assert checks(world) == [("agent", left)]


def test_stop_forgets_the_work_and_says_that_it_may_still_run():
    world = working()
    world.write("/stop")
    assert (world.read(), checks(world)) == ([notice("stopped_with_work")], [])


def test_a_cut_turn_hears_of_its_agents_work_in_place_of_a_check():
    world = working()
    report(world, ("z", "a crawl", True), agent="other")
    world.write("more")
    world.dispatch()
    world.report(WorkChanged, "x", "a test", True)
    world.report(Progressed, False, (RunningTool("x", "a test"),))
    assert checks(world) == [("agent", ["a test", "a build"]), ("other", ["a crawl"])]


@pytest.mark.parametrize("cut_before", [False, True])
def test_a_turn_that_will_hear_of_no_restart_is_followed_by_the_check(cut_before):
    world = working()
    world.write("more")
    if cut_before:
        world.dispatch()
        world.crash()
        world.dispatch()
        world.report(WorkChanged, "w", "a build", True)
        world.apply(WorkLost("agent"))
        world.report(Answered, "")
    else:
        world.crash()
        world.answer()
    world.dispatch()
    assert '"a build"' in world.prompt


def test_work_that_keeps_restarting_its_gateway_is_checked_ten_times():
    world = working()
    for _ in range(10):
        world.hand_over()
        world.dispatch()
        world.report(WorkChanged, "w", "a build", True)
        world.report(Answered, "")
        world.read()
    world.hand_over()
    assert (world.turn, world.read()) == (None, [notice("parked_resumes")])


def test_no_check_runs_for_someone_who_has_lost_access():
    world = working()
    world.configure(allow={"other"})
    assert (checks(world), world.read()) == ([], [])


def test_a_check_asks_first_where_the_policy_is_to_ask():
    world = working(resume=False)
    world.crash()
    world.dispatch()
    assert (len(world.calls), world.read()) == (1, [notice("parked_ask")])
