"""Where each message is a bother, a notice goes only if it needs an action or is the answer."""

from tests.unit.core.world import notice, running
from turnkeeper import Traits
from turnkeeper.core.events import Answered, Asked, Failed, SessionBound, Unavailable

FEW = Traits(few_notices=True)


def test_a_troubled_turn_shows_only_its_answer():
    world = running(traits=FEW)
    world.crash()
    world.dispatch()
    world.report(Unavailable, "down", 30)
    world.dispatch()
    world.report(SessionBound, "s2", True)
    world.report(Answered, "the answer")
    assert world.read() == ["the answer"]


def test_a_question_is_asked_and_its_end_goes_unsaid():
    world = running(traits=FEW)
    for number, verdict in enumerate(("/approve", "/deny", None)):
        world.report(Asked, str(number), f"may I {number}", 60)
        [question] = world.read()
        assert f"may I {number}" in question
        world.write(verdict) if verdict else world.sleep(60)
    assert world.decisions == [("0", True), ("1", False), ("2", False)]
    assert world.read() == []


def test_what_stands_for_an_answer_is_sent():
    world = running(traits=FEW)
    world.report(Failed, "it broke")
    assert world.read() == [notice("failed")]
    world.write("/retry")
    assert (bool(world.turn), world.read()) == (True, [])
    world.write("/stop")
    world.write("/new")
    assert world.read() == [notice("stopped"), notice("new")]
