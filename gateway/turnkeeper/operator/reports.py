"""Message records, read for people."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route, chat_of
from turnkeeper.core.record.message import Errand, Message, Refusal, unreadable_message
from turnkeeper.core.record.quotes import Quoted, QuoteKind
from turnkeeper.core.record.replies import Part
from turnkeeper.core.record.timeline import (
    OPEN,
    RETRIABLE,
    Entry,
    Happening,
    Label,
    Outcome,
    current_outcome,
)
from turnkeeper.engine.receive.changes import MOOT_DELETION, MOOT_EDIT
from turnkeeper.operator.waits import Wait
from turnkeeper.ports.store import MessageRecord, Store

Kind: TypeAlias = Literal["message", "press", "edit", "deletion"]

_CHANGES: dict[str | None, Kind] = {Errand.EDIT: "edit", Errand.DELETE: "deletion"}
_MOOT: dict[str, Kind] = {MOOT_EDIT: "edit", MOOT_DELETION: "deletion"}
_QUOTES: dict[QuoteKind, str] = {
    "reply": "replies to",
    "forward": "forwards",
    "thread": "thread",
    "talk": "group talk",
}
_REFUSALS = {
    "not_allowed": "the sender is not in the adapter's allow list",
    "not_addressed": "it was written in a group, and did not address the bot",
    "from_bot": "it came from a bot",
    "unreadable": "the adapter could not read it, or would not pass it on",
    "unpaired": "the sender is not allowed yet, and was given a pairing code",
    "encrypted": "it was encrypted",
    "blank": "it held nothing visible",
    "too_long": "it was longer than limits.text",
    "file_too_large": "it was larger than limits.body",
    "too_many_files": "it had more files than limits.attachments",
    "too_fast": "the sender was past the adapter's rate, and was told so",
    "still_too_fast": "the sender was past the adapter's rate, and had been told so",
    "inbox_full": "turns.max_queued messages were waiting already",
}
_CAUSES = {
    "crash": "the gateway died, or lost its lease",
    "handover": "the gateway was shut down, or handed the turn over",
    "agent_died": "the agent's process died",
    "agent_error": "the agent failed",
}
_ACTIONS = {
    "replay": "sent the same message again",
    "continue": "told the agent to continue",
    "attach": "re-attached to the agent's work",
    "ask_later": "could not reach the agent, and waited",
    "park": "decided to park it",
    "stop": "found a stop or a /new waiting",
    "refuse": "found the sender no longer allowed",
}


class Step(BaseModel):
    at: float = Field(description="Seconds since the epoch, on the store's clock")
    event: Happening
    summary: str
    attempt: int | None = None
    cause: str | None = None
    action: str | None = None
    outcome: Outcome | None = None
    text: str | None = Field(default=None, description="A reply, a question or an agent's error")


class AgentStep(BaseModel):
    at: float = Field(description="When it finished or, if it has not, when it started")
    attempt: int
    name: str
    kind: Literal["work", "model", "say"]
    done: bool = Field(description="False if it has started and not finished")
    summary: str | None = Field(description="Its arguments and its result, where it shows them")
    failure: str | None = Field(description="Why a bot's call, or a transcription, failed")

    @property
    def wording(self) -> str:
        if self.failure:
            return f"{self.name}: failed in attempt {self.attempt}: {self.failure}"
        state = "finished" if self.done else "started, and not finished,"
        return f"{self.name}: {state} in attempt {self.attempt}"


class QuotedMaterial(BaseModel):
    kind: QuoteKind
    summary: str = Field(description='Its kind in words, such as "replies to"')
    author: str | None
    by_bot: bool
    text: str
    attachments: list[str]


class AttemptTokens(BaseModel):
    attempt: int = Field(description="A retry counts from 1 again")
    input: int = 0
    output: int = 0
    is_repeat: bool = Field(description="It followed a cut, a failure or a retry")


class Tokens(BaseModel):
    input: int
    output: int
    attempts: list[AttemptTokens]


class MessageReport(BaseModel):
    key: str = Field(description="Names the message in every adapter, chat and bot")
    adapter: str
    message_id: str
    chat: str
    thread: str | None
    user: str
    text: str
    attachments: list[str]
    received_at: float
    state: Label | None = Field(description="Where an open or parked message stands")
    outcome: Outcome | None = Field(description="Null while it is open")
    reason: str | None
    explanation: str | None
    duplicates: int = Field(description="Later deliveries of the same message, which were ignored")
    timeline: list[Step]
    steps: list[AgentStep] = Field(
        default=[], description="What its turn has stored as done. Only a search by id gives them"
    )
    kind: Kind = Field(default="message", description="An edit or a deletion awaits no answer")
    about: str | None = Field(default=None, description="The key of the message that it changes")
    edited_text: str | None = Field(default=None, description="Its words after the latest edit")
    chose: str | None = Field(
        default=None, description="The label of the agent's button, once its turn has opened"
    )
    quoted: list[QuotedMaterial] = Field(default=[], description="What it came with")
    user_name: str | None = None
    ended_at: float | None = None
    tokens: Tokens | None = Field(default=None, description="As far as the agent reported them")
    waiting: Wait | None = Field(default=None, description="Why an open message is still open")
    can_retry: bool = False
    can_stop: bool = Field(default=False, description="To stop an unanswered one dismisses it")
    is_retry_queued: bool = False
    is_dismissed: bool = False

    @property
    def is_change(self) -> bool:
        return self.kind in ("edit", "deletion")

    @property
    def standing(self) -> str:
        return self.kind if self.is_change else self.outcome or self.state or "open"


def stored_message(record: MessageRecord) -> Message:
    try:
        return codec.decode_message(record.body)
    except (codec.Damaged, codec.NewerFormat):
        return unreadable_message(record.key, Route(*chat_of(record.key)))


def report(record: MessageRecord) -> MessageReport:
    message, entries = stored_message(record), codec.decode_timeline(record.entries)
    if record.label == Label.IN_FLIGHT and len(entries) == 1:  # The write that stored it marked it.
        entries.append(Entry(message.received_at, Happening.DISPATCHED, attempt=1))
    closing = current_outcome(entries)
    is_dismissed = was_dismissed(entries)
    chose = _latest(entries, Happening.CHOSE)
    text = (chose or "") if message.choice else message.text
    found = MessageReport(
        key=record.key,
        adapter=message.route.adapter,
        message_id=message.id,
        chat=message.route.chat,
        thread=message.route.thread,
        user=message.user,
        text="" if message.refusal else text,
        attachments=[file.name for file in message.own_files],
        received_at=message.received_at,
        state=next((label for label in (*OPEN, Label.PARKED) if label == record.label), None),
        outcome=closing.outcome if closing else None,
        reason=closing.reason if closing else None,
        explanation=_REFUSALS.get(closing.reason, closing.reason) if closing else None,
        duplicates=record.duplicates,
        timeline=[_step(each) for each in entries if each.event is not Happening.USED],
        kind="press" if message.is_press else "message",
        edited_text=_latest(entries, Happening.EDITED),
        chose=chose,
        quoted=[_quoted(message, each) for each in message.quotes],
        user_name=message.user_name,
        ended_at=closing.at if closing else None,
        tokens=_tokens(entries),
        can_retry=obstacle_to_retry(message, entries) is None,
        can_stop=not is_dismissed and (closing is None or closing.outcome in RETRIABLE),
        is_dismissed=is_dismissed,
    )
    if kind := _CHANGES.get(message.errand) or (closing and _MOOT.get(closing.detail)):
        _as_change(found, kind, message)
    return found


def obstacle_to_retry(message: Message, entries: Sequence[Entry]) -> str | None:
    closing = current_outcome(entries)
    if closing is None or closing.outcome not in RETRIABLE:
        state = closing.outcome if closing else "still open"
        return f"it is {state}, not parked, failed or undeliverable"
    if message.refusal is Refusal.UNREADABLE:
        return "its stored record cannot be read"
    if message.update and message.update.expires_at:
        return "the platform's deadline for it has passed; its sender must try again"
    if closing.outcome is Outcome.UNDELIVERABLE and not stored_answer(entries):
        return "its answer is not stored"
    return None


def stored_answer(entries: Sequence[Entry]) -> tuple[Part, ...]:
    answers = [each.reply for each in entries if each.reply and each.reply.kind == "answer"]
    return answers[-1].parts if answers else ()


def was_dismissed(entries: Sequence[Entry]) -> bool:
    ends = (Happening.CLOSED, Happening.RETRIED, Happening.DISMISSED)
    return [it.event for it in entries if it.event in ends][-1:] == [Happening.DISMISSED]


def _tokens(entries: Sequence[Entry]) -> Tokens | None:
    attempts: dict[tuple[int, int], AttemptTokens] = {}
    retries = 0
    for entry in entries:
        retries += entry.event is Happening.RETRIED
        if entry.tokens:
            number = entry.attempt or 1
            unspent = AttemptTokens(attempt=number, is_repeat=retries > 0 or number > 1)
            spent = attempts.setdefault((retries, number), unspent)
            spent.input += entry.tokens[0]
            spent.output += entry.tokens[1]
    if not (each := list(attempts.values())):
        return None
    return Tokens(
        input=sum(it.input for it in each), output=sum(it.output for it in each), attempts=each
    )


def _latest(entries: Sequence[Entry], event: Happening) -> str | None:
    return next((each.detail for each in reversed(entries) if each.event is event), None)


def _quoted(message: Message, quote: Quoted) -> QuotedMaterial:
    kept = [file.name for file in message.attachments if quote.key and file.quote == quote.key]
    return QuotedMaterial(
        kind=quote.kind,
        summary=_QUOTES.get(quote.kind, quote.kind),
        author=quote.author or None,
        by_bot=quote.by_bot,
        text=quote.text,
        attachments=[*kept, *quote.file_names],
    )


def _as_change(found: MessageReport, kind: Kind, change: Message) -> None:
    found.kind, found.about, found.can_stop = kind, change.about, False
    found.text = change.carried[0].text if change.carried else ""
    if change.errand is None:
        found.explanation = "it changed nothing, since its message was not waiting to run"
    elif found.outcome:
        found.explanation = "its message's timeline shows what it changed, if anything"
    else:
        found.explanation = "it is kept beside its message, until that runs or ends"
    for step in found.timeline:
        step.summary, step.text = "noted" if step.outcome else "stored", None


async def with_steps(store: Store, record: MessageRecord) -> MessageReport:
    found = report(record)
    heads = codec.decode_heads(it.head for it in await store.steps(record.key, bodies=False))
    found.steps = [
        AgentStep(
            at=it.at,
            attempt=it.attempt,
            name=it.name,
            kind=it.kind,
            done=it.done,
            summary=it.summary or None,
            failure=it.failure or None,
        )
        for it in heads
        if it.kind != "state"
    ]
    return found


def _step(entry: Entry) -> Step:
    said = entry.detail
    if entry.reply:
        parts = entry.reply.parts
        said = "\n".join(
            part.text or f"[{', '.join(f.name for f in part.files)}]" for part in parts
        )
    return Step(
        at=entry.at,
        event=entry.event,
        summary=_summary(entry),
        attempt=entry.attempt,
        cause=entry.cause,
        action=entry.action,
        outcome=entry.outcome,
        text=said or None,
    )


def _summary(entry: Entry) -> str:
    cause = _CAUSES.get(entry.cause or "", entry.cause)
    marked = f"marked in flight{entry.reason and ', for agent '}{entry.reason}"
    began = "begun, for recovery to decide" if cause else marked
    parts = len(entry.reply.parts) if entry.reply else 0
    wording = {
        Happening.RECEIVED: f"stored and queued{entry.reason and ': '}{entry.reason}",
        Happening.EDITED: "its sender edited it",
        Happening.CHOSE: "it chose one of the agent's buttons",
        Happening.RETRIED: "taken up again, on request",
        Happening.DISPATCHED: f"attempt {entry.attempt} {began}",
        Happening.INTERRUPTED: f"attempt {entry.attempt} was cut short: {entry.reason or cause}",
        Happening.RECOVERED: f"recovery {_ACTIONS.get(entry.action or '', entry.action)}",
        Happening.DEFERRED: f"waiting for the agent: {entry.reason}",
        Happening.ASKED: "the agent asked for permission",
        Happening.SAID: "the agent said something ahead of its answer",
        Happening.COMPLETED: f"answer stored, in {parts} part{'s' * (parts != 1)}",
        Happening.NOTIFIED: "notice stored",
        Happening.SENT: f"the platform took a part of the {entry.reason}",
        Happening.SEND_FAILED: f"a send failed: {entry.reason} ({entry.action})",
        Happening.DISMISSED: "the operator took it off the list of the unanswered",
        Happening.CLOSED: f"{entry.outcome}: {_REFUSALS.get(entry.reason, entry.reason)}",
    }
    return wording.get(entry.event, entry.reason)
