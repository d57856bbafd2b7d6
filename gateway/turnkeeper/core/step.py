"""The one entrance to the rules: `(state, event) -> (state, effects)`."""

from msgspec.structs import replace

from turnkeeper.core.events import (
    Answered,
    Asked,
    CancelTried,
    Claimed,
    Detached,
    Effect,
    Event,
    Examined,
    Failed,
    Heard,
    Interrupted,
    Lasts,
    Outlived,
    PreviewWanted,
    Progressed,
    Ready,
    Said,
    Sent,
    SessionBound,
    Stepped,
    TimedOut,
    TurnEvent,
    Unavailable,
    Unrefused,
    Used,
    Woken,
    WorkChanged,
    WorkLost,
)
from turnkeeper.core.record import phases
from turnkeeper.core.record.ids import Route, derive_id
from turnkeeper.core.record.message import FORMAT
from turnkeeper.core.record.session import Backdrop, Session, Turn
from turnkeeper.core.rules import (
    amendments,
    approvals,
    background,
    cancels,
    inbox,
    outbox,
    previews,
    recovery,
    steps,
    turns,
    voice,
)
from turnkeeper.core.rules.draft import Draft, State, World

_OF_A_TAKEN_CALL = (Unrefused, Progressed, Stepped, Asked, WorkChanged, Answered, Failed, TimedOut)


def new_session(route: Route, now: float) -> Session:
    backdrop = None if route.thread is None else Backdrop(joined_at="")
    return Session(format=FORMAT, id=derive_id(route.key, now), backdrop=backdrop)


def step(state: State, event: Event, world: World) -> tuple[State, list[Effect]]:
    if isinstance(event, Claimed) and state.inbox and state.inbox[0].marked_for:
        state, effects = _as_marked(state, world)
        state, later = step(state, event, world)
        return state, effects + later
    draft = Draft(state, world)
    # What is stored by now counts before the turn is marked, or recovered.
    if draft.inbox and isinstance(event, Ready | Claimed) and amendments.are_waiting(draft):
        amendments.apply(draft)
    _react(draft, event)
    _move_on(draft)
    return State(draft.session(), draft.inbox), draft.effects


def _as_marked(state: State, world: World) -> tuple[State, list[Effect]]:
    """Open and mark a turn that was stored as marked, just as its first owner did in memory."""
    first, *rest = state.inbox
    # The config may have changed since, which is for recovery to deal with.
    policy = replace(world.policy, agent=first.marked_for, routes={}, allow=frozenset("*"))
    then = replace(world, policy=policy, now=first.received_at, may_send=False)
    state, effects = step(State(state.session, (replace(first, marked_for=""),)), Woken(), then)
    if turn := state.session.turn:
        state, marking = step(state, Ready(turn.id, turn.call), then)
        effects += marking
    return State(state.session, (*state.inbox, *rest)), effects


def _react(draft: Draft, event: Event) -> None:
    if isinstance(event, TurnEvent):
        if draft.has_turn and _is_current(event, draft.turn):
            if draft.turn.is_unlisted and isinstance(event, _OF_A_TAKEN_CALL):
                turns.list_call(draft, is_presumed=isinstance(event, Unrefused))
            _on_turn_event(draft, event)
    elif isinstance(event, Sent):
        outbox.on_sent(draft, event)
    elif isinstance(event, Claimed):
        outbox.inherit_send(draft)
        if draft.has_turn:
            recovery.on_claim(draft, event)
        background.lose(draft, agent=None)
    elif isinstance(event, WorkLost):
        background.lose(draft, event.agent)
    elif isinstance(event, CancelTried):
        cancels.on_tried(draft, event)
    elif isinstance(event, Used):
        turns.charge(draft, event)


def _move_on(draft: Draft) -> None:
    """Do whatever has become possible, or due."""
    if draft.has_turn and draft.turn.approvals:
        approvals.expire(draft)
    if draft.owed:
        outbox.offer_apology(draft)
    if draft.inbox:
        inbox.read(draft)
    if draft.work:
        background.review(draft)
    if draft.preview:
        previews.settle(draft)
    if draft.outbox:
        outbox.mark_next_send(draft)


def _is_current(event: TurnEvent, turn: Turn) -> bool:
    is_this_call = (turn.id, turn.call) == (event.turn_id, event.call)
    return is_this_call and turn.is_marked != isinstance(event, Ready | Heard)


def _on_turn_event(draft: Draft, event: TurnEvent) -> None:
    match event:
        case Ready():
            turns.mark(draft, event)
        case Heard():
            voice.keep(draft, event)
        case Answered():
            turns.complete(draft, event)
        case Examined():
            recovery.recover(draft, event.evidence)
        case Failed():
            turns.on_failure(draft, event)
        case Unavailable():
            turns.defer(draft, event)
        case Interrupted():
            recovery.interrupt(draft, event.cause, event.reason)
            recovery.recover(draft, None)
        case Detached():
            recovery.detach(draft)
        case TimedOut():
            turns.fail(draft, "timed_out", event.reason)
        case _:
            _on_news(draft, event)


def _on_news(draft: Draft, event: TurnEvent) -> None:
    """What a running call reports without ending."""
    match event:
        case Progressed():
            turns.on_progress(draft, event)
        case Lasts(attachable=attachable):
            draft.turn = phases.lasting(draft.turn, attachable=attachable)
        case Outlived():
            draft.turn = phases.forgiven(draft.turn)
        case Said():
            steps.say(draft, event)
        case Stepped():
            steps.keep(draft, event)
        case SessionBound():
            turns.bind(draft, event)
        case WorkChanged():
            background.change(draft, event)
        case Asked():
            approvals.ask(draft, event)
        case PreviewWanted():
            previews.start(draft)


def next_wake(session: Session, after: float = -1) -> float | None:
    """The earliest time past `after` at which a wait in the record ends."""
    turn = session.turn
    times = [each.expires_at for each in session.work] if session.work else []
    if turn and turn.approvals:
        times += [approval.expires_at for approval in turn.approvals]
    if turn and not turn.is_marked:
        times.append(turn.not_before)
    if session.cancels:
        times += [cancel.not_before for cancel in session.cancels]
    if session.owed and session.owed.due_at:
        times.append(session.owed.due_at)
    if session.outbox and not session.outbox[0].sending:
        times.append(session.outbox[0].not_before)
    return min((time for time in times if time > after), default=None) if times else None
