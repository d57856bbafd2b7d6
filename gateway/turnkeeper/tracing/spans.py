"""A message's stored timeline and steps, as spans. No I/O.

Only ids, times, counts, configured names and words from fixed sets get into a span. Reasons stay
out, since an agent's own code may put a user's text in one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, Self

from msgspec import Struct

from turnkeeper.core.record.message import Message
from turnkeeper.core.record.steps import TRANSCRIPT, StepHead
from turnkeeper.core.record.timeline import RETRIABLE, Entry, Happening

Attributes = dict[str, str | int | bool]

_ENDS_OF_AN_ATTEMPT = {
    Happening.COMPLETED: "answered",
    Happening.INTERRUPTED: "cut",
    Happening.AGENT_ERROR: "failed",
    Happening.DEFERRED: "deferred",
}
_NAME_IN_CODE = re.compile(r"[\w.<>-]{1,100}", re.ASCII)


class SpanId(Struct, frozen=True):
    trace: int
    span: int

    @classmethod
    def of(cls, message: Message, *place: object) -> Self:
        """The time tells a message from one that has its key in another store."""
        trace = _number(16, message.key, float(message.received_at))
        return cls(trace, _number(8, trace, *place))


def _number(size: int, *fields: object) -> int:
    return int.from_bytes(blake2b(repr(fields).encode(), digest_size=size).digest())


def attempt_id(lead: Message, retried_at: float | None, attempt: int) -> SpanId:
    return SpanId.of(lead, retried_at, attempt)


class Span(Struct, kw_only=True):
    id: SpanId
    parent: SpanId | None
    name: str
    kind: Literal["CONSUMER", "CLIENT", "PRODUCER", "INTERNAL"]
    start: float
    end: float
    attributes: Attributes
    error: str = ""
    events: Sequence[tuple[float, str, Attributes]] = ()
    links: Sequence[SpanId] = ()


class Run:
    """A message's way to one outcome: from its receipt, or from an earlier outcome."""

    def __init__(self, message: Message, timeline: Sequence[Entry], closing: Entry) -> None:
        self.message = message
        self.closing = closing
        before = timeline[: timeline.index(closing)]
        turning = [it for it in before if it.event in (Happening.CLOSED, Happening.RETRIED)]
        if turning:
            is_retry = turning[-1].event is Happening.RETRIED
            before = before[before.index(turning[-1]) :] if is_retry else []
        self._entries = [*before, closing]
        self._again_at = self._entries[0].at if turning else None
        self.id = SpanId.of(message, self._again_at)
        self.has_turn = any(it.event is Happening.DISPATCHED for it in before)

    def spans(
        self, platform: str, links: Sequence[SpanId], steps: Mapping[str, StepHead] | None
    ) -> list[Span]:
        """`steps` is None if its turn is in the trace of a later message, to which it links."""
        spans = [self._whole(platform, links), *self._delivery(platform)]
        if steps is not None:
            attempts = self._attempts(links)
            spans += [*attempts.values(), *self._steps(steps, attempts)]
        return spans

    def _messaging(self, platform: str, operation: str) -> Attributes:
        return {
            "messaging.system": platform,
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            "messaging.destination.name": self.message.route.adapter,
            "messaging.message.conversation_id": self.message.route.key,
        }

    def _whole(self, platform: str, links: Sequence[SpanId]) -> Span:
        message, outcome = self.message, self.closing.outcome
        return Span(
            id=self.id,
            parent=None if self._again_at is None else SpanId.of(message, None),
            name=f"process {message.route.adapter}",
            kind="CONSUMER",
            start=self._entries[0].at,
            end=self.closing.at,
            attributes={
                **self._messaging(platform, "process"),
                "messaging.message.id": message.id,
                "turnkeeper.message.key": message.key,
                "turnkeeper.outcome": str(outcome),
            },
            error=str(outcome) if outcome in RETRIABLE else "",
            events=[(it.at, str(it.event), _facts(it)) for it in self._entries if not it.tokens],
            links=links,
        )

    def _delivery(self, platform: str) -> Iterator[Span]:
        for entry in self._entries:
            if entry.event is Happening.COMPLETED:
                yield Span(
                    id=SpanId.of(self.message, self._again_at, "send"),
                    parent=self.id,
                    name=f"send {self.message.route.adapter}",
                    kind="PRODUCER",
                    start=entry.at,
                    end=self.closing.at,
                    attributes=self._messaging(platform, "send"),
                    error=str(self.closing.outcome) if self.closing.outcome in RETRIABLE else "",
                )

    def _attempts(self, links: Sequence[SpanId]) -> dict[int, Span]:
        """Calls that the agent refused share a number, and so a span, with the one that it took."""
        attempts: dict[int, Span] = {}
        running, agent = None, ""
        for entry in self._entries:
            number = entry.attempt or 0
            if entry.event in (Happening.DISPATCHED, Happening.INTERRUPTED):
                agent = entry.reason if entry.event is Happening.DISPATCHED else agent
                running = attempts.setdefault(number, self._attempt(entry, agent, links))
            if entry.tokens and number in attempts:
                _add_tokens(attempts[number].attributes, entry.tokens)
            elif running and entry.event is Happening.RECOVERED:
                running.attributes["turnkeeper.recovery"] = str(entry.action)
            elif running and (end := _ENDS_OF_AN_ATTEMPT.get(entry.event, entry.outcome)):
                running.end, running.attributes["turnkeeper.attempt.end"] = entry.at, str(end)
                is_fine = end in ("answered", "silent", "stopped")
                running.error, running = "" if is_fine else entry.cause or str(end), None
        return attempts

    def _attempt(self, first: Entry, agent: str, links: Sequence[SpanId]) -> Span:
        number = first.attempt or 0
        return Span(
            id=attempt_id(self.message, self._again_at, number),
            parent=self.id,
            name=f"invoke_agent {agent}",
            kind="CLIENT",
            start=first.at,
            end=first.at,
            attributes={
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": agent,
                "turnkeeper.attempt": number,
            },
            links=links,
        )

    def _steps(self, steps: Mapping[str, StepHead], attempts: dict[int, Span]) -> Iterator[Span]:
        for key, head in steps.items():
            is_of_this_run = self._entries[0].at <= head.at <= self.closing.at
            if is_of_this_run and head.kind in ("work", "model"):
                attempt = None if key.startswith(TRANSCRIPT) else attempts.get(head.attempt)
                name, attributes = _named(key, head)
                yield Span(
                    id=SpanId.of(self.message, self._again_at, "step", key),
                    parent=attempt.id if attempt else self.id,
                    name=name,
                    kind="INTERNAL",
                    start=head.at - head.seconds,
                    end=head.at if head.done or not attempt else max(attempt.end, head.at),
                    attributes=attributes,
                    error="failed" if head.failure else "" if head.done else "unfinished",
                )


def _named(key: str, head: StepHead) -> tuple[str, Attributes]:
    if key.startswith(TRANSCRIPT):
        return head.name, {}
    if head.kind == "model":
        return "chat", {"gen_ai.operation.name": "chat"}
    operation: Attributes = {"gen_ai.operation.name": "execute_tool"}
    # One with no name goes by its key, which may be made of its arguments.
    if head.name == key or not _NAME_IN_CODE.fullmatch(head.name):
        return "execute_tool", operation
    return f"execute_tool {head.name}", operation | {"gen_ai.tool.name": head.name}


def _facts(entry: Entry) -> Attributes:
    facts = {"attempt": entry.attempt, "cause": entry.cause, "action": entry.action}
    return {f"turnkeeper.{name}": value for name, value in facts.items() if value}


def _add_tokens(attributes: Attributes, tokens: tuple[int, int]) -> None:
    for way, count in zip(("input", "output"), tokens, strict=True):
        name = f"gen_ai.usage.{way}_tokens"
        attributes[name] = int(attributes.get(name, 0)) + count
