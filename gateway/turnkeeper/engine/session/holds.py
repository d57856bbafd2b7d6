"""Conversations that a local agent process has loaded, and that must therefore stay here."""

from collections.abc import Awaitable, Callable, Mapping

from turnkeeper.core.events import Woken, WorkLost
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message, agent_message
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.session.owner import Owner


def tell_hosts_of_new(
    context: Context, agents: Mapping[str, AgentLine], route: Route, session_id: str
) -> None:
    """A host's conversations are held on no replica, so `/new` has no hold there to revoke."""
    for line in agents.values():
        if line.host:
            context.tasks.start(line.host.renew(route, session_id))


class Hold:
    def __init__(
        self,
        owner: Owner,
        line: AgentLine,
        on_revoked: Callable[[], None],
        submit: Callable[[Message], Awaitable[object]],
    ) -> None:
        turn = owner.session.turn
        assert turn is not None
        self.agent = turn.agent
        self.line = line
        self.session_id = owner.session.id
        self.is_active = True
        self._owner = owner
        self._after = turn.lead
        self._on_revoked = on_revoked
        self._submit = submit
        self._stirred = False

    @property
    def is_in_use(self) -> bool:
        """Whether the process has work in the conversation, or something to say there."""
        session = self._owner.session
        is_speaking = session.turn is not None and session.turn.lead.agent == self.agent
        has_work = any(each.cue.agent == self.agent for each in session.work)
        return self._stirred or is_speaking or has_work

    def stir(self) -> None:
        if self.is_active and not self._stirred:
            self._stirred = True
            self._owner.context.tasks.start(self._queue_turn())

    def rearm(self) -> None:
        self._stirred = False

    async def _queue_turn(self) -> None:
        """By the same way in as a user's message."""
        now = self._owner.context.replica.clock.now()
        await persistently(self._submit, agent_message(self._after, self.agent, now))

    def release(self, *, died: bool = False) -> None:
        if self.is_active:
            self.is_active = False
            self._owner.post(WorkLost(self.agent) if died else Woken())

    def revoke(self) -> None:
        if self.is_active:
            self.is_active = False
            self._on_revoked()


class Holds:
    """Those of one session: at most one for each agent."""

    def __init__(self) -> None:
        self._by_agent: dict[str, Hold] = {}

    def __bool__(self) -> bool:
        return any(hold.is_active for hold in self._by_agent.values())

    def of(self, agent: str) -> Hold | None:
        hold = self._by_agent.get(agent)
        return hold if hold and hold.is_active else None

    def add(self, hold: Hold) -> None:
        if earlier := self._by_agent.get(hold.agent):
            earlier.is_active = False
        self._by_agent[hold.agent] = hold

    def rearm(self) -> None:
        """Let the next stir queue a turn, since the last one's has begun or was stopped."""
        for hold in self._by_agent.values():
            hold.rearm()

    def revoke(self, unless_session: str | None = None) -> None:
        for hold in list(self._by_agent.values()):
            if hold.session_id != unless_session:
                hold.revoke()
