"""Whose call it is when the bot does not say, and noticing a bot that answers too early."""

from contextlib import suppress

from turnkeeper.bots.protocol import LATE_WITHIN
from turnkeeper.core.record.calls import Caller
from turnkeeper.core.record.ids import make_key
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.trouble import FADES_AFTER
from turnkeeper.ports.store import StoreUnavailable

_LATE_TURNS_THAT_TELL = 3
_ENDED = "ended"
_EARLY = "the bot answers an update before its handler has run, so a crash would lose the reply"
_FIX = (
    "Start the bot with Turnkeeper's serve, or make its webhook wait for the handler. A handler"
    " must await its work, and not leave it to a task."
)


class OpenTurns:
    """Noted in the store, since any replica may serve a call. A bot on `serve` needs no notes."""

    def __init__(self, context: Context, adapter: str, longest_turn: float) -> None:
        self._context = context
        self._adapter = adapter
        self.longest_turn = longest_turn
        self._lateness = 0

    async def begin(self, chat: str, message: str, run: str, attempt: int) -> None:
        note = f"{self._context.replica.clock.now()} {run} {attempt}"
        put = self._context.store.put_state
        await persistently(put, self._space(chat), message, note, self.longest_turn)

    async def end(self, chat: str, message: str, *, was_mute: bool) -> None:
        """Tried once: a note that stays behind names a closed message, which takes no step."""
        note = _ENDED if was_mute else None
        with suppress(StoreUnavailable):
            await self._context.store.put_state(self._space(chat), message, note, LATE_WITHIN)

    def abandon(self, chat: str, message: str, run: str) -> None:
        """Of an attempt that was cut. As we stop, its handler goes on, and its calls stay steps."""

        async def remove() -> None:
            with suppress(StoreUnavailable):
                note = await self._context.store.get_state(self._space(chat), message)
                if note and run in note.split():
                    await self.end(chat, message, was_mute=False)

        if self._context.replica.stage is Stage.RUNNING:
            self._context.tasks.start(remove())

    async def caller(self, chat: str, ticket: str, *, shows: bool) -> Caller | None:
        """The latest turn to have begun in the chat, of those that are open."""
        store, space = self._context.store, self._space(chat)
        notes = await store.all_state(space)
        if running := [(note.split(), key) for key, note in notes.items() if note != _ENDED]:
            (_, run, attempt), message = max(running, key=lambda each: float(each[0][0]))
            return Caller(message, run, int(attempt), ticket)
        if notes and shows:
            await store.put_state(space, next(iter(notes)), None)
            self.was_late()
        return None

    def was_late(self) -> None:
        self._lateness = min(self._lateness + 1, 2 * _LATE_TURNS_THAT_TELL)
        if self._lateness >= _LATE_TURNS_THAT_TELL:
            problem = Problem("agent", f"the bot on {self._adapter}", _EARLY, _FIX)
            if problem not in self._context.problems.current():
                self._context.log.warning(_EARLY, adapter=self._adapter, fix=_FIX)
            self._context.problems.report(problem.subject, problem, FADES_AFTER)

    def was_in_time(self) -> None:
        self._lateness = max(self._lateness - 1, 0)
        if not self._lateness:
            self._context.problems.clear(f"the bot on {self._adapter}")

    def _space(self, chat: str) -> str:
        return f"open-turns:{make_key(self._adapter, chat)}"
