"""What an open message waits for, as its session's record tells."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from turnkeeper.core.record.session import Delivery, Session, Turn
from turnkeeper.core.rules import outbox


class Wait(BaseModel):
    on: Literal[
        "gateway", "slot", "turn", "agent", "tool", "approval", "outage", "pause", "platform"
    ]
    summary: str
    tools: list[str] = Field(default=[], description="Those that the agent is running")
    last_sign_at: float | None = Field(default=None, description="The latest that was stored")
    deadline: float | None = Field(default=None, description="If nothing changes, it ends then")
    next_try_at: float | None = None
    behind: str | None = Field(default=None, description="The key of the message that holds it up")


NO_GATEWAY = Wait(on="gateway", summary="No gateway is running. It goes on when one starts.")
JUST_CALLED = Wait(on="agent", summary="The agent has just been called.")
_NO_ROOM = Wait(on="slot", summary="It waits for a gateway to have room for it.")


@dataclass(frozen=True)
class Waits:
    idle_timeout: float
    work_timeout: float
    max_age: float
    now: float

    def of(self, key: str, session: Session | None, marked_at: float) -> Wait:
        """`marked_at` is when the session's turn was last dispatched, if that is known."""
        if session is None:
            return _NO_ROOM
        turn, replies = session.turn, session.outbox
        if turn and key in turn.keys:
            return self._of_turn(turn, session, marked_at)
        is_answered = any(each.kind == "answer" and key in each.about for each in replies)
        if is_answered and key in replies[0].about:
            return self._of_send(replies[0])
        if is_answered or len(replies) >= outbox.BACKLOG_THAT_HOLDS_TURNS:
            ahead = self._of_send(replies[0])
            summary = f"It is behind an earlier reply. {ahead.summary}"
            return ahead.model_copy(update={"summary": summary, "behind": replies[0].about[-1]})
        if turn is None:
            return _NO_ROOM
        ahead = self._of_turn(turn, session, marked_at)
        summary = f"It is queued behind an earlier turn. {ahead.summary}"
        return ahead.model_copy(update={"on": "turn", "summary": summary, "behind": turn.lead.key})

    def _of_turn(self, turn: Turn, session: Session, marked_at: float) -> Wait:
        agent = f"The agent {turn.agent}"
        if turn.approvals:
            deadline = min(each.expires_at for each in turn.approvals)
            summary = f"{agent} waits for /approve or /deny in the chat."
            return Wait(on="approval", summary=summary, deadline=deadline)
        if turn.is_marked and not turn.is_unlisted:
            return self._of_call(turn, session, marked_at)
        if turn.deferrals:
            return Wait(
                on="outage",
                summary=f"{agent} is unavailable, and is tried again until the turn is parked.",
                deadline=(turn.active_at or self.now) + self.max_age,
                next_try_at=None if turn.is_marked else turn.not_before,
            )
        if turn.not_before <= self.now:
            return Wait(on="slot", summary=f"{agent} has no free slot, or files are being fetched.")
        why = f"{agent} was cut off or failed" if turn.call else "More of the message may follow"
        return Wait(on="pause", summary=f"{why}, so the turn pauses.", next_try_at=turn.not_before)

    def _of_call(self, turn: Turn, session: Session, marked_at: float) -> Wait:
        tools = [tool.title for tool in turn.tools]
        patience = self.idle_timeout
        if tools or session.work:
            patience = max(patience, self.work_timeout)
        last_sign_at = max(turn.active_at or 0, marked_at)
        doing = f"is running {', '.join(tools)}" if tools else "has the turn, and has not finished"
        return Wait(
            on="tool" if tools else "agent",
            summary=f"The agent {turn.agent} {doing}.",
            tools=tools,
            last_sign_at=last_sign_at,
            deadline=last_sign_at + patience,
        )

    def _of_send(self, head: Delivery) -> Wait:
        if not head.failures:
            return Wait(on="platform", summary="The platform is being sent the reply.")
        times = "once" if head.failures == 1 else f"{head.failures} times"
        return Wait(
            on="platform",
            summary=f"Sending has failed {times}, and is tried again.",
            deadline=head.first_sent_at + outbox.PATIENCE,
            next_try_at=None if head.sending else head.not_before,
        )
