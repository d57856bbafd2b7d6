"""The life of a turn, as one table.

A turn is WAITING from when it takes its messages out of the inbox until it has a slot, its files,
and has sat out any backoff. Nothing has been asked of the agent in that phase, so a crash there
costs the turn nothing.

Both ways out of WAITING store the in-flight mark, and only then reach for the agent. A turn that
no agent has seen goes straight to IN_FLIGHT. One that was cut goes to RECOVERING, where the agent
is asked what it knows, and the recovery table picks what to send it.

A process that claims a session and finds either marked phase knows that the attempt was cut,
because the only write that ends an attempt also clears its mark. That is why shutdown needs to
write nothing, and why there is no flag such as "resume pending": the turn is simply WAITING again.

Every turn ends in IDLE, by a trigger that says how. `advance` is the only way to change phase.
"""

from enum import StrEnum


class Phase(StrEnum):
    IDLE = "idle"
    WAITING = "waiting"
    RECOVERING = "recovering"
    IN_FLIGHT = "in_flight"


class Trigger(StrEnum):
    OPEN = "open"
    MARK = "mark"
    RECOVER = "recover"
    RESUME = "resume"
    INTERRUPT = "interrupt"
    DEFER = "defer"
    COMPLETE = "complete"
    FAIL = "fail"
    PARK = "park"
    STOP = "stop"
    REFUSE = "refuse"


TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.IDLE: {
        Trigger.OPEN: Phase.WAITING,
    },
    Phase.WAITING: {
        Trigger.MARK: Phase.IN_FLIGHT,
        Trigger.RECOVER: Phase.RECOVERING,
        Trigger.FAIL: Phase.IDLE,
        Trigger.PARK: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
        Trigger.REFUSE: Phase.IDLE,
    },
    Phase.RECOVERING: {
        Trigger.RESUME: Phase.IN_FLIGHT,
        Trigger.INTERRUPT: Phase.WAITING,
        Trigger.DEFER: Phase.WAITING,
        Trigger.FAIL: Phase.IDLE,
        Trigger.PARK: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
    },
    Phase.IN_FLIGHT: {
        Trigger.INTERRUPT: Phase.WAITING,
        Trigger.DEFER: Phase.WAITING,
        Trigger.COMPLETE: Phase.IDLE,
        Trigger.FAIL: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
    },
}


class IllegalTransition(Exception):
    """A rule asked for a move that the table lacks. This is a bug, never bad input."""


def advance(phase: Phase, trigger: Trigger) -> Phase:
    try:
        return TRANSITIONS[phase][trigger]
    except KeyError:
        raise IllegalTransition(f"a turn that is {phase} cannot {trigger}") from None
