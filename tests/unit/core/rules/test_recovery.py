"""Turns that were cut short. The tables are those of docs/guarantees.md."""

import pytest

from tests.unit.core.world import Simulation, notice, running
from turnkeeper import Evidence
from turnkeeper.core.events import (
    Answered,
    Claimed,
    Examined,
    Failed,
    Interrupted,
    Progressed,
    Ready,
    SessionBound,
    Unavailable,
    Woken,
)
from turnkeeper.core.record.message import Errand
from turnkeeper.core.record.session import Cause
from turnkeeper.core.rules.recovery import is_last_attempt

# Each case also has everything that a later row looks for, so that the order is tested too.
ROWS = [
    ({"command": "/stop"}, "stop", "stopped", "stopped"),
    ({"command": "/new"}, "stop", "stopped", "new"),
    ({"allow": {"boss"}}, "refuse", "refused", None),
    ({"max_attempts": 1}, "park", "parked", "parked_attempts"),
    ({"restarts": 10}, "park", "parked", "parked_resumes"),
    ({"evidence": Evidence.RUNNING}, "attach", None, None),
    ({"idle": 3600}, "park", "parked", "parked_old"),
    ({"resume": False}, "park", "parked", "parked_ask"),
    ({"evidence": Evidence.UNREACHABLE}, "ask_later", None, None),
    ({"by_agent": True}, "continue", None, None),
    ({"evidence": Evidence.LACKS_PROMPT, "idle": 3599, "restarts": 9}, "replay", None, None),
]


def cut(*, evidence, idle, restarts, by_agent=False, command=None, **policy):
    world = Simulation(announce=False)
    if by_agent:
        world.message = world.submit(agent="agent", user="u", by_operator=False)
    else:
        world.message = world.write("hello")
    world.dispatch()
    for _ in range(restarts):
        world.hand_over()
        world.dispatch()
    world.configure(**policy)
    world.now += idle
    if command:
        world.receive(command, user="boss")
    world.crash()
    if world.turn:
        world.dispatch(evidence)
    return world


@pytest.mark.parametrize("first", range(len(ROWS)))
def test_the_first_row_that_fits_decides(first):
    facts = {}
    for changes, *_ in reversed(ROWS[first:]):
        facts |= changes
    _, action, outcome, told = ROWS[first]
    world = cut(**facts)

    assert world.entries(world.message, "recovered", "cause", "action")[-1] == ("crash", action)
    assert world.outcome(world.message) == outcome
    assert world.read() == ([notice(told)] if told else [])
    assert bool(world.cancelled) == bool(outcome)
    assert not outcome or world.reason(world.message)


@pytest.mark.parametrize(
    ("evidence", "committed", "mode"),
    [
        (Evidence.RUNNING, True, "attach"),
        (Evidence.HAS_PROMPT, False, "continue"),
        (Evidence.HAS_TEXT_ONLY, False, "continue"),
        (Evidence.CANNOT_TELL, True, "continue"),
        (Evidence.CANNOT_TELL, False, "replay"),
        (Evidence.LACKS_PROMPT, True, "replay"),
    ],
)
def test_an_agent_is_told_to_continue_only_if_it_has_the_prompt(evidence, committed, mode):
    world = running()
    world.report(Progressed, committed)
    world.report(Progressed)
    world.crash()
    world.dispatch(evidence)
    assert [turn.mode for turn in world.calls] == ["new", mode]


def agent_dies(world):
    world.report(Interrupted, Cause.AGENT_DIED, "it exited")


@pytest.mark.parametrize(
    ("cut_short", "cause", "calls", "told"),
    [
        (Simulation.crash, "crash", 3, "parked_attempts"),
        (agent_dies, "agent_died", 3, "parked_attempts"),
        (Simulation.hand_over, "handover", 11, "parked_resumes"),
    ],
)
def test_a_crash_costs_an_attempt_and_a_clean_shutdown_one_of_ten_resumes(
    cut_short, cause, calls, told
):
    world = running()
    for attempt in range(1, calls + 1):
        assert (len(world.calls), world.outcome(world.message)) == (attempt, None)
        world.flush()
        cut_short(world)
        if world.turn:
            world.dispatch()

    attempts = range(1, calls + 1)
    dispatched = world.entries(world.message, "dispatched", "attempt", "cause")
    interrupted = world.entries(world.message, "interrupted", "attempt", "cause")
    assert dispatched == [(n, cause if n > 1 else None) for n in attempts]
    assert interrupted == [(n, cause) for n in attempts]
    assert world.read() == [notice("resumed"), notice(told)]


def test_only_an_agent_that_died_is_given_a_pause():
    world = running(max_attempts=9)
    waits = []
    for cut_short in [Simulation.hand_over, Simulation.crash, *[agent_dies] * 5]:
        cut_short(world)
        waits.append(world.wait)
        world.dispatch()

    assert waits == [0, 0, 1, 2, 4, 8, 10]
    assert world.entries(world.message, "interrupted", "reason") == ["", "", *["it exited"] * 5]


def test_a_crash_while_the_agent_is_being_asked_costs_an_attempt_too():
    world = running(max_attempts=2)
    world.crash()
    world.report(Ready)
    world.crash()
    assert world.outcome(world.message) == "parked"


@pytest.mark.parametrize(("max_attempts", "crashes", "last"), [(1, 0, False), (2, 1, True)])
def test_a_first_attempt_never_waits_as_a_last_one(max_attempts, crashes, last):
    world = running(max_attempts=max_attempts)
    for _ in range(crashes):
        world.crash()
    assert is_last_attempt(world.turn, world.policy) is last


def test_a_turn_that_no_agent_has_seen_starts_as_new_after_a_crash():
    world = Simulation(resume=False)
    message = world.write("hello")
    world.crash()
    world.dispatch()
    assert (world.calls[0].mode, world.events(message)) == ("new", ["dispatched"])


def test_an_agents_error_is_no_restart_to_ask_about_or_announce():
    world = running(resume=False)
    world.report(Failed, "broke", True)
    world.dispatch()
    assert (len(world.calls), world.read()) == (2, [])


def test_a_strangers_stop_does_not_keep_a_turn_from_being_parked():
    world = running(max_attempts=1)
    world.receive("/stop", user="stranger")
    world.configure(allow={"u"})
    world.crash()
    assert world.outcome(world.message) == "parked"


@pytest.mark.parametrize("evidence", [Evidence.UNREACHABLE, Evidence.LACKS_PROMPT])
def test_a_cut_turn_waits_for_its_agent_until_max_age(evidence):
    world = running(max_age=100, announce=False)
    world.crash()
    began = world.now
    for _ in range(30):
        if world.turn:
            world.dispatch(evidence)
        if world.turn and world.turn.is_marked:
            world.report(Unavailable, "away")

    assert world.now - began == 100
    assert world.read() == [notice("agent_unavailable"), notice("parked_unreachable")]
    assert len(world.events(world.message)) < 20
    assert all(world.entries(world.message, "deferred", "reason"))


def test_a_backlog_never_makes_a_turn_younger_than_new():
    world = running(max_age=100)
    world.apply(Claimed(abandoned=True, waited=10_000))
    world.now += 100
    world.dispatch()
    assert world.outcome(world.message) == "parked"


def test_a_backlog_does_not_prolong_the_wait_for_an_absent_agent():
    world = running(max_age=100)
    world.report(Unavailable, "away")
    world.now += 100
    world.apply(Claimed(abandoned=False, waited=99))
    world.dispatch()
    assert world.outcome(world.message) == "parked"


def test_the_turn_of_an_agent_that_was_removed_is_replayed_to_the_chats_present_one():
    world = running()
    world.report(SessionBound, "its session")
    world.report(Progressed, True, None, "its task")
    agent_dies(world)
    world.configure(agent="other", agents={"other", "routed"}, routes={"c1": "routed"})
    world.crash()
    assert (world.wait, world.session.bindings) == (0, {})
    world.dispatch()
    world.report(Failed, "broke")

    call = world.calls[-1]
    assert (call.agent, call.mode, call.handle) == ("routed", "replay", None)
    [why] = world.entries(world.message, "rebound", "reason")
    assert "routed" in why
    assert all(each in world.reason(world.message) for each in ("no longer configured", "broke"))


def test_another_agent_cannot_attach_to_what_a_removed_one_started():
    world = Simulation()
    world.submit(agent="agent")
    world.configure(agent="other", agents={"other"})
    world.crash()
    world.dispatch()
    assert (world.calls[0].agent, world.calls[0].mode) == ("other", "continue")


def test_a_stored_answer_is_delivered_whatever_the_table_would_say():
    world = running(max_attempts=1, resume=False)
    world.may_send = False
    world.report(Answered, "the answer")
    world.may_send = True
    world.now += 10_000
    world.crash()
    assert (world.read(), len(world.calls)) == (["the answer"], 1)


def test_crashes_while_waiting_for_a_slot_cost_nothing():
    world = running()
    for _ in range(20):
        world.crash()
    assert (world.turn.crashes, world.turn.resumes) == (1, 1)


def test_the_third_attempt_is_the_last_and_parking_cancels_the_agents_side():
    world = running()
    for last in (False, True):
        world.crash()
        assert is_last_attempt(world.turn, world.policy) is last
        world.dispatch()

    world.crash()
    assert world.outcome(world.message) == "parked"
    assert world.cancelled


def test_a_stop_that_waited_through_the_crash_wins():
    world = running()
    world.receive("/stop")
    world.crash()
    world.flush()
    assert (world.outcome(world.message), world.texts) == ("stopped", ["Stopped."])


def test_neither_the_inbox_nor_a_slot_ages_a_turn():
    world = Simulation(max_age=100)
    world.receive("hello")
    world.now += 10_000
    world.apply(Woken())
    world.dispatch()
    world.crash()
    world.now += 10_000
    world.report(Ready, 10_000)
    world.report(Examined, Evidence.CANNOT_TELL)

    assert world.turn.mode == "replay"


def test_a_boot_does_not_make_an_old_turn_young():
    world = running(max_age=100)
    world.now += 60
    world.report(Progressed)
    for outcome in (None, "parked"):
        world.now += 60
        world.apply(Claimed(abandoned=False))
        world.dispatch()
        assert world.outcome(world.message) == outcome


def test_an_hour_without_the_agent_spends_nothing_and_keeps_the_timeline_short():
    world = running()
    while world.turn:
        world.report(Unavailable, "away")
        assert (world.turn.attempt, world.turn.errors) == (0, 0)
        world.dispatch()
    world.flush()

    assert len(world.calls) > 300
    assert (world.outcome(world.message), len(world.texts)) == ("parked", 2)
    assert len(world.timelines[world.message.key]) < 15


def test_time_in_a_backlog_does_not_age_a_turn():
    world = running(max_age=100)
    world.now += 10_000
    world.apply(Claimed(abandoned=True, waited=9_950))
    world.dispatch()
    assert world.turn.mode == "replay"


def test_work_that_cannot_be_attached_to_is_parked_at_max_age():
    world = running(max_age=100)
    world.crash()
    for _ in range(10):
        if world.turn:
            world.dispatch(Evidence.RUNNING)
            world.report(Unavailable, "busy", 30)
    assert world.outcome(world.message) == "parked"


def test_the_decision_after_a_long_wait_is_in_the_timeline():
    world = running()
    world.crash()
    for evidence in [Evidence.UNREACHABLE] * 9 + [Evidence.LACKS_PROMPT]:
        world.dispatch(evidence)
    actions = [entry.action for entry in world.timelines[world.message.key] if entry.action]
    assert actions == ["ask_later"] * 3 + ["replay"]


def test_one_senders_loss_of_access_leaves_the_rest_of_a_merged_turn():
    world = Simulation(when_busy="collect")
    kept, lost = world.receive("mine", user="a"), world.write("theirs", user="b")
    world.dispatch()
    world.configure(allow={"a"})
    world.crash()
    world.dispatch()

    assert (world.outcome(kept), world.outcome(lost)) == (None, "refused")
    assert (world.prompt, world.reason(lost)) == ("mine", "not_allowed")
    assert world.labels == {kept.key: "in_flight"}


def test_a_merged_turn_that_has_not_started_stays_queued_when_it_loses_a_sender():
    world = Simulation(when_busy="collect")
    kept, _ = world.receive("mine", user="a"), world.write("theirs", user="b")
    world.configure(allow={"a"})
    world.crash()
    assert world.labels == {kept.key: "queued"}


@pytest.mark.parametrize(
    ("cut_last", "told"), [(True, "parked_old"), (False, "parked_unreachable")]
)
def test_an_old_turn_is_parked_for_what_happened_last(cut_last, told):
    world = running(max_age=100)
    world.crash()
    world.dispatch(Evidence.UNREACHABLE)
    if cut_last:
        world.dispatch()
        world.crash()
    world.now += 100
    world.dispatch()
    assert world.read()[-1] == notice(told)


def refund(world, turn):
    world.submit(f"{turn.id} {turn.crashes}", errand=Errand.REFUND)


def test_a_replica_that_turns_out_alive_gives_the_attempt_back_once():
    world = running()
    known = world.turn
    world.crash()
    world.dispatch()
    refund(world, known)
    refund(world, known)
    assert (world.turn.crashes, world.events(world.message).count("refunded")) == (0, 1)


@pytest.mark.parametrize("is_alive", [True, False])
def test_a_last_attempt_is_not_parked_while_its_owner_may_be_alive(is_alive):
    world = running(max_attempts=1)
    known = world.turn
    world.apply(Claimed(abandoned=True, doubted_until=world.now + 9))
    assert (world.outcome(world.message), world.wait) == (None, 9)

    if is_alive:
        refund(world, known)
        assert world.wait == 0
    world.dispatch()
    assert world.outcome(world.message) == (None if is_alive else "parked")
