"""The store's side of a claimed session: reading it, and turning a step into one write."""

from collections.abc import Iterable

from msgspec.structs import replace

from turnkeeper.core.events import (
    ClearHistory,
    Consume,
    Decide,
    Effect,
    Journal,
    KeepCheckpoint,
    KeepStep,
    Relabel,
    Release,
    Remember,
    Reopen,
    Spend,
    Used,
)
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message, tags, unreadable_message
from turnkeeper.core.record.session import Session
from turnkeeper.core.record.timeline import RETRIABLE, Happening, Label
from turnkeeper.core.rules.draft import State
from turnkeeper.core.step import new_session, next_wake
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.session import long_replies
from turnkeeper.ports.store import (
    Claim,
    Commit,
    Committed,
    Mail,
    StepRecord,
    StoreUnavailable,
    Update,
    untouched,
)

# Long enough for a caller to fetch a reply again.
_SPENT_FILES_LAST = 3600
_LEVELS = {
    Happening.CLOSED: "info",
    Happening.RECOVERED: "info",
    Happening.DECIDED: "info",
    Happening.DISMISSED: "info",
    Happening.REBOUND: "warning",
    Happening.INTERRUPTED: "warning",
    Happening.DEFERRED: "warning",
    Happening.AGENT_ERROR: "warning",
    Happening.SEND_FAILED: "warning",
}
_LOGGED_FIELDS = ("outcome", "reason", "attempt", "cause", "action")
_NEWER_FORMAT_DELAY = 5


class Changes:
    """Effects, sorted into what a `Commit` carries and what is done once that is stored."""

    def __init__(self, effects: Iterable[Effect], retention: float) -> None:
        self.consumed: list[str] = []
        self.history: list[bytes] = []
        self.clear_history = False
        self.updates: dict[str, Update] = {}
        self.notable: list[Journal] = []
        """To be logged and counted."""
        self.steps: list[StepRecord] = []
        self.spent: list[str] = []
        self.checkpoint: bytes | None = None
        self.releases: list[Release] = []
        self.decisions: list[Decide] = []
        self.used: list[Used] = []
        for effect in effects:
            if type(effect) is Journal:
                self._journal(effect, retention)
            elif type(effect) is Relabel:
                self._keep_open(effect.key, effect.label)
            elif type(effect) is Consume:
                self.consumed.append(effect.key)
            elif type(effect) is Remember:
                self.history.append(codec.encode(effect.entries))
            else:
                self._take_rarer(effect)

    def _take_rarer(self, effect: Effect) -> None:
        match effect:
            case KeepStep(message, key, head, body):
                self.steps.append(StepRecord(message, key, codec.encode(head), body))
            case Spend(message):
                self.spent.append(message)
            case KeepCheckpoint(data):
                self.checkpoint = data
            case ClearHistory():
                self.history, self.clear_history, self.checkpoint = [], True, None
            case Reopen(message):
                self._reopen(message)
            case Release():
                self.releases.append(effect)
            case Decide():
                self.decisions.append(effect)
            case Used():
                self.used.append(effect)

    def _journal(self, effect: Journal, retention: float) -> None:
        key, entry = effect.key, effect.entry
        if update := self.updates.get(key):
            update = replace(update, entries=(*update.entries, codec.encode(entry)))
        else:
            update = Update(key=key, entries=(codec.encode(entry),))
        if outcome := entry.outcome:
            update = replace(
                update,
                relabel=True,
                label=str(Label(outcome)) if outcome in RETRIABLE else None,
                closed=True,
                keep_files=retention if outcome in RETRIABLE else _SPENT_FILES_LAST,
            )
        elif entry.event is Happening.DISMISSED:
            update = replace(update, relabel=True, label=None, closed=True, keep_files=retention)
        self.updates[key] = update
        if entry.event in _LEVELS:
            self.notable.append(effect)

    def _keep_open(self, key: str, label: Label | None) -> None:
        update = self.updates.get(key) or Update(key=key)
        self.updates[key] = replace(update, relabel=True, label=label and str(label), closed=False)

    def _reopen(self, message: Message) -> None:
        key = message.key
        self._keep_open(key, Label.QUEUED)
        self.updates[key] = replace(
            self.updates[key], body=codec.encode(message), tags=tags(message)
        )


def report(context: Context, adapter: str, effect: Journal) -> None:
    entry = effect.entry
    fields = {name: value for name in _LOGGED_FIELDS if (value := getattr(entry, name))}
    getattr(context.log, _LEVELS[entry.event])(str(entry.event), message=effect.key, **fields)
    context.metrics.count(adapter, entry)


class Ledger:
    """Reading raises `NewerFormat`, and writing raises `Fenced`."""

    def __init__(self, context: Context, channel: Channel, route: Route, claim: Claim) -> None:
        self.stored: Session | None = None
        """The record as this owner last wrote it."""
        self.must_write = True
        """Any commit returns the unseen mail, so this is also how to ask for that."""
        self.unread: list[Mail] = []
        self._context = context
        self._watchers = channel.watchers
        self._route = route
        self._key = claim.session
        self._token = claim.token
        self._revision = claim.revision
        self._seen = claim.seen
        self._set_aside = False
        self._is_implied = False

    async def load(self, claim: Claim) -> State:
        inbox = tuple(map(self._read, claim.inbox))
        if claim.record is not None:
            try:
                session = codec.decode_session(claim.record)
                return State(await long_replies.restored(self._context.store, session), inbox)
            except codec.Damaged:
                self._context.log.error("unreadable session record set aside", session=self._key)
                inbox = (*(unreadable_message(key, self._route) for key in claim.held), *inbox)
                self._set_aside = True
        # Every owner must give the same id to a session whose first turn may have begun.
        is_marked = inbox and inbox[0].marked_for
        now = inbox[0].received_at if is_marked else self._context.replica.clock.now()
        return State(new_session(self._route, now), inbox)

    def imply(self, session: Session) -> bool:
        """Take a record for stored, since any owner would work it out from the mail."""
        if not (self._set_aside or self.unread):
            self.stored, self._is_implied, self.must_write = session, True, False
        return self._is_implied

    def deliver(self, mail: Mail) -> None:
        """Take mail that this process has just stored, which saves a read unless there is a gap."""
        if mail.number == self._seen + 1:
            self._take([mail])
        elif mail.number > self._seen:
            self.must_write = True

    def peek_mail(self) -> list[Message]:
        return list(map(self._read, self.unread))

    def read_mail(self) -> list[Message]:
        mail, self.unread = self.peek_mail(), []
        return mail

    async def commit(self, session: Session, changes: Changes, *, release: bool) -> bool:
        """Write, however long the store is away. True if the session was released."""
        context, is_stored = self._context, session is self.stored and not self._is_implied
        commit = Commit(
            session=self._key,
            token=self._token,
            revision=self._revision,
            seen=self._seen,
            record=None if is_stored else codec.encode(long_replies.cut(session)),
            held=session.open_keys,
            consumed=tuple(changes.consumed),
            updates=tuple(changes.updates.values()),
            steps=tuple(changes.steps),
            spent=tuple(changes.spent),
            checkpoint=changes.checkpoint,
            clear_history=changes.clear_history,
            history=tuple(changes.history),
            set_aside=self._set_aside,
            release=release,
            due_at=next_wake(session) if release else None,
        )
        self._set_aside = self._is_implied = False
        released = await self._write(commit)
        self.stored = session
        for effect in changes.notable:
            report(context, self._route.adapter, effect)
        if tracer := context.tracing.tracer:
            tracer.stored(changes.notable)
        for used in changes.used:
            context.metrics.spent(used.agent, used.tokens, is_repeat=used.is_repeat)
        for key in changes.updates:
            self._watchers.changed(key)
        return released

    async def release_untouched(self) -> None:
        due_at = self._context.replica.clock.now() + _NEWER_FORMAT_DELAY
        released = False
        while not released:
            commit = untouched(self._key, self._token, self._revision, self._seen, due_at)
            released = await self._write(commit)

    async def _write(self, commit: Commit) -> bool:
        self.must_write = False
        result = await persistently(self._commit_once, commit)
        self._revision += 1
        self._take(result.mail)
        return result.released

    async def _commit_once(self, commit: Commit) -> Committed:
        try:
            return await self._context.store.commit(commit)
        except StoreUnavailable as error:
            self._context.replica.report(error)
            raise

    def _take(self, mail: Iterable[Mail]) -> None:
        for item in mail:
            if item.number > self._seen:
                self.unread.append(item)
                self._seen = item.number

    def _read(self, mail: Mail) -> Message:
        try:
            return codec.decode_message(mail.body)
        except codec.Damaged:
            return unreadable_message(mail.key, self._route)
