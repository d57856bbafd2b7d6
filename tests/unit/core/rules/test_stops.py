"""The operator ends one message, and the rest of its chat goes on."""

from tests.unit.core.world import HOUR, Simulation, notice, running
from turnkeeper.core.events import Answered, Failed, PreviewWanted, SendResult
from turnkeeper.core.record.message import Errand

TOLD = notice("stopped_by_operator")


def stop(world, message):
    return world.submit(errand=Errand.STOP, about=message.key)


def test_a_running_turn_is_cancelled_and_the_next_opens():
    world = running()
    behind = world.write("behind")
    errand = stop(world, world.message)

    assert (world.outcome(world.message), world.outcome(errand)) == ("stopped", "handled")
    assert (world.read(), world.cancelled) == ([TOLD], [world.calls[0].id])
    assert world.turn.messages == (behind,)


def test_a_queued_message_goes_alone():
    world = running()
    second, third = world.write("second"), world.write("third")
    stop(world, second)
    assert (world.outcome(second), world.read(), world.cancelled) == ("stopped", [TOLD], [])
    assert world.shown[0][0].reply_to == second.id

    world.report(Answered, "first")
    assert world.turn.messages == (third,)


def test_an_answer_that_the_platform_will_not_take_no_longer_holds_up_the_next():
    world = running()
    world.report(Answered, "poison")
    world.send(SendResult.SERVER_ERROR)
    world.write("next")
    world.answer("fine")
    stop(world, world.message)

    assert (world.read(), world.outcome(world.message)) == (["fine", TOLD], "stopped")


def test_the_preview_of_a_stopped_answer_is_deleted():
    world = running()
    world.report(PreviewWanted)
    world.flush()
    world.report(Answered, "whole")
    preview = world.head.parts[0].replaces
    stop(world, world.message)

    world.flush()
    later = [(part.replaces, text) for part, text in world.shown[1:]]
    assert later == [(None, TOLD), (preview, "")]


def test_a_message_that_was_answered_meanwhile_stays_answered():
    world = running()
    world.report(Answered, "in time")
    world.flush()
    stop(world, world.message)
    assert (world.outcome(world.message), world.texts, world.head) == (
        "answered",
        ["in time"],
        None,
    )


def test_a_stop_given_while_the_gateway_was_down_comes_before_recovery():
    world = running(max_attempts=1)
    world.apply, apply = lambda _: None, world.apply
    stop(world, world.message)
    world.apply = apply
    world.now += 2 * HOUR
    world.crash()
    assert (world.outcome(world.message), world.read()) == ("stopped", [TOLD])


def test_a_dismissal_cancels_a_queued_retry_and_tells_the_chat_nothing():
    world = running()
    world.report(Failed, "it broke")
    world.read()
    world.write("running")
    retry = world.submit(errand=Errand.RERUN, carried=(world.message,))
    world.submit(errand=Errand.DISMISS, carried=(world.message,))
    world.answer()

    assert (world.outcome(retry), world.outcome(world.message)) == ("stopped", "failed")
    assert world.events(world.message)[-1] == "dismissed"
    assert (world.read(), world.turn) == (["the answer"], None)


def test_a_dismissal_leaves_alone_what_its_sender_has_retried_meanwhile():
    world = Simulation(tick=1)
    message = world.write("hello")
    world.dispatch()
    world.report(Failed, "it broke")
    world.read()
    world.write("/retry")
    world.submit(errand=Errand.DISMISS, carried=(message,))
    assert world.turn.messages == (message,)
    assert "dismissed" not in world.events(message)
