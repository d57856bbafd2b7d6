"""One conversation, for as long as one process has it loaded."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    TurnRequest,
)
from turnkeeper_adapters.agents.acp.activity import Activity
from turnkeeper_adapters.agents.acp.feed import Answer, Feed, Gap
from turnkeeper_adapters.agents.acp.login import not_logged_in
from turnkeeper_adapters.agents.acp.opening import Binding, Opened, Opener
from turnkeeper_adapters.agents.acp.process import AgentProcess, Failure, rejection
from turnkeeper_adapters.agents.acp.settings import AcpSettings
from turnkeeper_adapters.agents.acp.wire import (
    AUTH_REQUIRED,
    CANCELLED,
    NOT_FOUND,
    Json,
    Reply,
    RequestId,
    text_at,
    usage_of,
)
from turnkeeper_adapters.agents.failures import bounded, refused
from turnkeeper_adapters.agents.refusals import Meaning, Said, as_status

_HEARTBEAT = 0.25
# Each try leaves a prompt in the agent's history, so they are kept few.
_OVERLOAD_PAUSE = 30


class Conversation:
    def __init__(
        self,
        process: AgentProcess,
        request: TurnRequest,
        settings: AcpSettings,
        host: AgentHost,
        on_end: Callable[[], object],
    ) -> None:
        self.process = process
        self.opened: Opened | None = None
        self.is_free = asyncio.Event()
        """No turn is using it, and no cancelled prompt can still speak."""
        self._settings = settings
        self._host = host
        self._on_end = on_end
        self._feed = Feed(host.limits.body)
        self.activity = Activity(self._feed, process.connection.answer)
        self._opening: asyncio.Task[Opened | None] | None = None
        self._failure: Failure | None = None
        self._died: bool | None = None
        self._in_turn = False
        self._is_prompted = False
        self._was_prompted = False
        self._active_at = monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._hold = host.hold(request, self._on_revoked)
        process.tenants.add(self)
        self._rest()

    @property
    def is_busy(self) -> bool:
        is_opening = self._opening is not None and not self._opening.done()
        activity = self.activity
        has_more = bool(self._feed) or activity.has_work or activity.is_mid_step
        return self._in_turn or is_opening or has_more

    @property
    def _is_cancelling(self) -> bool:
        return self._is_prompted and not self._in_turn

    async def open(self, request: TurnRequest, cwd: Path) -> Opened | None:
        """None if it needs longer. It goes on when cancelled, since a replay cannot be stopped."""
        self._opening = opening = self._opening or asyncio.create_task(self._open(request, cwd))
        if not opening.done():
            await asyncio.wait([opening], timeout=_HEARTBEAT)
        if self._failure:
            raise self._failure
        return opening.result() if opening.done() else None

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._in_turn = True
        self.is_free.clear()
        self._set_timer(None)
        try:
            yield
        finally:
            self._in_turn, self._active_at = False, monotonic()
            self.activity.was_denied = False
            if self._is_prompted and not self._failure:
                self._set_timer((self._settings.cancel_timeout, self._on_cancel_ignored))
            else:
                self._rest()
            self._release()

    async def answer(self, prompt: Json | None) -> AsyncGenerator[AgentEvent, None]:
        """What is buffered and what follows, to the prompt's end or, without one, to silence."""
        answer, unprompted = Answer(), self._feed.words()
        quiet = None if prompt else self._settings.quiet_after
        if prompt:
            self._send(prompt)
        elif not self._feed and not self.activity.is_mid_step:
            quiet = 0  # A user's turn came first, and took it all.
        try:
            while not isinstance(item := await self._feed.take(quiet), Reply):
                if isinstance(item, AgentError | AgentInterrupted):
                    raise item
                if item is None and not self.activity.is_mid_step:
                    break
                for event in answer.shape(item) if item else ():
                    yield event
        except BaseException:
            self._cancel()
            raise
        if item and (failure := self._judge(item, has_output=answer.has_output)):
            self._feed.put_first(unprompted)
            try:
                await self.process.log_in_if_asked(item)
                raise failure
            finally:
                del failure  # Or it would tie the prompt's files in a cycle.
        stop_reason = text_at(item.result, "stopReason") if item else ""
        for event in answer.close(stop_reason, may_be_empty=not prompt or self.activity.was_denied):
            yield event

    def end(self, failure: Failure, *, died: bool | None) -> None:
        """With `died` as None, the hold is not ours to release."""
        if self._failure:
            return
        self._failure, self._died = failure, died
        self._feed.put(failure)
        self._rest()
        if self._opening:
            self._opening.cancel()
        self._on_end()
        self.process.leave(self, self.opened.binding.session if self.opened else None)
        self._release()

    def on_update(self, update: Json) -> None:
        if self.opened and not (self.opened.is_blank or self._was_prompted):
            if self.opened.replay:  # Nothing has run in it here, so this can only be history.
                self.opened.replay.take(update)
            return
        if self.activity.take(update, muted=self._is_cancelling):
            self._active_at = monotonic()
            self._stir()
        if self._in_turn and self._is_prompted:
            self._feed.put(Alive())

    def on_permission(self, request_id: RequestId, params: Json) -> None:
        if self._is_cancelling:
            self.process.connection.answer(request_id, CANCELLED)
        else:
            self.activity.ask(request_id, params)
            self._stir()

    def on_unusable(self, error: AgentError) -> None:
        if not self._is_cancelling:
            self._feed.put(error)
            self._stir()

    def on_exit(self, failure: Failure) -> None:
        self.end(failure, died=self.opened is not None)

    async def _open(self, request: TurnRequest, cwd: Path) -> Opened | None:
        stored = Binding.decode(request.binding) if request.binding else None
        opener = Opener(self.process, self, request.turn_id, self._settings.start_timeout)
        try:
            self.opened = await opener.open(stored, cwd)
        except (AgentError, AgentInterrupted) as failure:
            self.end(failure, died=self.activity.has_work)
        return self.opened

    def _send(self, prompt: Json) -> None:
        if self._failure or not self.opened:
            return  # The feed ends with the failure.
        self.opened.is_blank = self.opened.needs_seed = False
        self.opened.replay = None
        self._is_prompted = self._was_prompted = True
        self._feed.put(Gap())
        params = {"sessionId": self.opened.binding.session, **prompt}
        self.process.send("session/prompt", params, self._on_reply)

    def _on_reply(self, reply: Reply) -> None:
        was_cancelled, self._is_prompted = self._is_cancelling, False
        if was_cancelled:
            self._rest()
            return
        if reply.code is None and reply.result.get("stopReason") != "cancelled":
            self.activity.finish_turn()
        else:
            self.activity.abandon_turn()
        for usage in usage_of(reply):
            self._feed.put(usage)
        self._feed.put(reply)

    def _judge(self, reply: Reply, *, has_output: bool) -> Failure | AgentUnavailable | None:
        can = self.process.capabilities
        is_cancelled = reply.result.get("stopReason") == "cancelled"
        if reply.code is None and (not is_cancelled or self.activity.was_denied):
            return None
        if can.load or can.resume or reply.code == NOT_FOUND:
            self._opening = None  # Only opening it again shows what the agent still has.
        if reply.code is None:
            return AgentInterrupted("the agent cancelled the turn by itself")
        if reply.code == AUTH_REQUIRED:  # It may have kept the prompt, so recovery sends it again.
            return not_logged_in(self._settings.auth_method, reply, retry=True)
        error = rejection("session/prompt", reply, retry=can.load or reply.code == NOT_FOUND)
        said = Said(error.detail, status=as_status(reply.code))
        if said.meaning in (None, Meaning.BAD_SETTING):  # This agent has no `api_key` to check.
            return error
        failure = refused(said, error.reason, retry=error.retry, wait=_OVERLOAD_PAUSE)
        return bounded(failure) if has_output else failure

    def _cancel(self) -> None:
        if self.opened and not self._failure:
            self.process.connection.notify(
                "session/cancel", {"sessionId": self.opened.binding.session}
            )
            self.activity.abandon_turn()
            self._feed.drop_output()

    def _release(self) -> None:
        # Not under a turn, whose last events may name work that has died too.
        if self._died is not None and not self._in_turn:
            self._hold.release(died=self._died)

    def _stir(self) -> None:
        if self._feed and self.is_free.is_set() and not self._failure:
            self._hold.stir()

    def _rest(self) -> None:
        self.is_free.set()
        self._stir()
        self._set_timer(None if self._failure else (self._settings.reap_after, self._reap))

    def _set_timer(self, due: tuple[float, Callable[[], None]] | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = due and asyncio.get_running_loop().call_later(*due)

    def _reap(self) -> None:
        patience = max(self._settings.reap_after, self._host.work_timeout if self.is_busy else 0)
        if (left := self._active_at + patience - monotonic()) > 0:
            self._set_timer((min(left, self._settings.reap_after), self._reap))
        else:
            self.end(AgentInterrupted("the conversation was idle, and was unloaded"), died=False)

    def _on_cancel_ignored(self) -> None:
        self._host.warn("the agent did not stop within cancel_timeout")
        if any(tenant.is_busy for tenant in self.process.tenants - {self}):
            self.end(AgentInterrupted("the agent ignored a cancel"), died=False)
        else:
            self.process.stop()

    def _on_revoked(self) -> None:
        if self.is_busy:
            self._cancel()
        self.end(AgentInterrupted("the conversation has ended here"), died=None)
