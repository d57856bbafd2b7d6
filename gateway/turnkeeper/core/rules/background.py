"""Background work: it outlasts turns, and after a restart its agent is told to check on it."""

from msgspec.structs import replace

from turnkeeper.core.events import Reopen, WorkChanged
from turnkeeper.core.record.message import agent_message
from turnkeeper.core.record.session import Cause, OpenWork, RunningTool
from turnkeeper.core.record.timeline import Happening
from turnkeeper.core.rules import recovery, turns
from turnkeeper.core.rules.draft import Draft

MAX_OPEN = 50


def change(draft: Draft, event: WorkChanged) -> None:
    turn = draft.turn
    others = tuple(
        each
        for each in draft.session.work
        if (each.id, each.cue.agent) != (event.work_id, turn.agent)
    )
    if event.running and len(others) < MAX_OPEN:
        started = OpenWork(
            id=event.work_id,
            title=event.title,
            cue=agent_message(turn.lead, turn.agent, draft.now),
            expires_at=draft.now + draft.policy.work_timeout,
            resumes=turn.resumes,
        )
        others += (started,)
    draft.edit(work=others)


def lose(draft: Draft, agent: str | None) -> None:
    """Note that the work of one agent, or of all, may have died."""
    if work := draft.session.work:
        marked = [replace(w, lost=True) if agent in (None, w.cue.agent) else w for w in work]
        draft.edit(work=tuple(marked))


def review(draft: Draft) -> None:
    """Forget work that is too old, and bring lost work before its agent."""
    session, turn = draft.session, draft.session.turn
    work = [each for each in session.work if each.expires_at > draft.now]
    lost = [each for each in work if each.lost]
    told: list[OpenWork] = []
    if lost and turn is None:
        told = [each for each in lost if each.cue.agent == lost[0].cue.agent]
        _open_check(draft, told)
    elif lost and turn and turn.resumes and not turn.is_marked:
        # A turn that is about to hear of the restart can hear of this too.
        told = [each for each in lost if each.cue.agent == turn.agent]
        draft.edit_turn(tools=(*turn.tools, *_as_tools(told, turn.tools)))
    if told or len(work) < len(session.work):
        draft.edit(work=tuple(each for each in work if each not in told))


def _open_check(draft: Draft, lost: list[OpenWork]) -> None:
    cue = replace(lost[0].cue, received_at=draft.now)
    draft.effects.append(Reopen(cue))
    turns.open_turn(draft, [cue])
    draft.journal_turn(Happening.RECEIVED, reason="background work may have died in a restart")
    resumes = 1 + max(each.resumes for each in lost)
    draft.edit_turn(cause=Cause.CRASH, resumes=resumes, tools=_as_tools(lost, ()))
    recovery.recover(draft, None)


def _as_tools(work: list[OpenWork], known: tuple[RunningTool, ...]) -> tuple[RunningTool, ...]:
    ids = {tool.id for tool in known}
    return tuple(RunningTool(each.id, each.title) for each in work if each.id not in ids)
