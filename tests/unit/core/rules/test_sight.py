"""A command acts only on what its sender could see, by the platform's own order or time."""

import pytest

from tests.unit.core.world import Simulation, notice, running
from turnkeeper.core.events import Asked, Failed, SendResult, Woken


@pytest.fixture(params=["order", "time"])
def world(request):
    world = Simulation()
    if request.param == "order":
        world.use_places()
        compose = world.compose
        world.compose = lambda text, **fields: compose(text, **fields | {"sent_at": None})
    world.message = world.write("hello", sent_at=world.now)
    world.dispatch()
    return world


def delayed(world, text):
    """Send now, and return what makes it arrive."""
    world.now += 2.5
    item = world.compose(text, sent_at=world.now + 0.001)
    world.now += 2.5

    def arrive():
        message = world.arrive(item)
        world.apply(Woken())
        return message

    return arrive


@pytest.mark.parametrize("command", ["/approve", "/deny"])
def test_a_repeat_does_not_answer_a_question_that_is_held_back(command):
    world = running()
    world.report(Asked, "q1", "list the tables", 600)
    world.flush()
    world.write(command)
    world.send(SendResult.LATER, retry_after=30)
    world.report(Asked, "q2", "drop the database", 600)
    world.write(command)

    assert (world.read()[-1], [ask for ask, _ in world.decisions]) == (notice("crossed"), ["q1"])
    world.write(command)
    assert [ask for ask, _ in world.decisions] == ["q1", "q2"]


def test_an_answer_that_the_platform_held_back_does_not_reach_a_later_question(world):
    arrive = delayed(world, "/approve")
    world.report(Asked, "q", "drop the database", 600)
    world.read()
    arrive()
    assert (world.decisions, world.read()) == ([], [notice("crossed")])


def test_an_answer_sent_while_a_slow_send_had_shown_nothing_does_not_count(world):
    world.report(Asked, "q", "drop the database", 600)
    delayed(world, "/approve")()
    world.flush()
    assert world.decisions == []


def test_an_answer_that_overtakes_the_platforms_confirmation_counts(world):
    world.report(Asked, "q", "may I?", 600)
    world.now += 0.5
    # The platform's clock may round down to before the send.
    world.send(during=lambda: world.write("/approve", sent_at=1000.0))
    assert world.decisions == [("q", True)]


def test_a_question_with_a_part_missing_takes_only_its_code():
    world = running()
    world.report(Asked, "q", "a long command " * 40, 600)
    for _ in range(5):
        world.send(SendResult.NO_RESPONSE)
    world.flush()
    world.write("/approve")
    assert world.decisions == []

    world.press(world.shown[-1][0].buttons[0])
    assert world.decisions == [("q", True)]


def test_a_retry_does_not_run_a_failure_that_came_after_it(world):
    arrive = delayed(world, "/retry")
    world.report(Failed, "broke")
    world.read()
    arrive()
    assert (world.turn, world.read()) == (None, [notice("crossed")])


def test_a_second_press_of_retry_does_not_run_the_same_failure_twice():
    world = running()
    world.report(Failed, "broke")
    world.flush()
    command = world.shown[0][0].buttons[0].command
    first, second = delayed(world, command), delayed(world, command)
    first()
    world.dispatch()
    world.report(Failed, "broke again")
    second()
    assert world.turn is None


@pytest.mark.parametrize("command", ["/stop", "/new"])
def test_a_late_stop_spares_what_was_written_after_it(world, command):
    arrive = delayed(world, command)
    later = world.write("later", sent_at=world.now)
    arrive()
    assert (world.outcome(world.message), world.turn.lead) == ("stopped", later)


@pytest.mark.parametrize("command", ["/stop", "/new", "/new words"])
def test_a_late_stop_leaves_a_later_turn_running_even_across_a_crash(world, command):
    world.write("/stop")
    session = world.session.id
    item = world.compose(command, sent_at=world.now)
    later = world.write("later", sent_at=world.now + 1)
    world.dispatch()
    world.read()
    world.arrive(item)
    world.crash()
    assert (world.read(), world.session.id) == ([notice("crossed")], session)

    world.answer()
    world.flush()
    assert world.outcome(later) == "answered"


def test_a_retry_button_that_seems_too_early_is_not_told_that_there_is_nothing():
    world = running()
    world.report(Failed, "broke")
    world.read()
    world.press(world.shown[0][0].buttons[0], sent_at=world.now - 2.5)
    assert world.read() == [notice("crossed")]


def test_two_news_that_came_out_of_order_behind_a_backlog_each_act_once(world):
    for _ in range(20):
        world.write("/status")
    arrive = delayed(world, "/new first")
    world.write("/new second", sent_at=world.now)
    arrive()
    for _ in range(22):
        world.send()
    assert (world.texts[20:], world.head) == ([notice("new"), notice("crossed")], None)
    assert world.turn.lead.text == "second"


@pytest.mark.parametrize(("sent_at", "counts"), [(1000.0, True), (1000.1, False), (999.0, False)])
def test_a_whole_second_stands_for_any_moment_in_it(sent_at, counts):
    world = running()
    world.now = 1000.5
    world.report(Asked, "q", "may I?", 600)
    world.flush()
    world.now = 1005
    world.write("/approve", sent_at=sent_at)
    assert bool(world.decisions) == counts


def test_a_stop_in_the_same_second_or_with_no_place_stops():
    world = Simulation()
    world.use_places()
    message = world.write("hello", sent_at=1000.0)
    world.write("/stop", sent_at=1000.0, is_press=True)
    assert world.outcome(message) == "stopped"


def test_a_retry_that_overtakes_the_platforms_confirmation_counts(world):
    world.report(Failed, "broke")
    world.send(during=lambda: world.write("/retry"))
    assert world.turn.lead.text == "hello"


def test_the_showing_of_one_failure_does_not_count_for_another():
    world = running()
    world.write("second")
    world.report(Failed, "broke")
    world.dispatch()
    world.report(Failed, "broke")
    world.send()
    world.send(SendResult.LATER, retry_after=30)
    world.write("/retry")
    world.answer()
    world.write("/retry")
    assert (world.turn, world.read()[-1]) == (None, notice("crossed"))
