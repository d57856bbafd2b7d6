"""What the rules are told about the operator's choices and about a platform."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Command, Message

Dialect: TypeAlias = Literal[
    "plain", "telegram", "slack", "slack_markdown", "discord", "matrix", "whatsapp", "html"
]
OwnDialect: TypeAlias = Callable[[list[Any]], tuple[str | None, int, float]]
"""From a list of `Run` to a `Written`, both of `turnkeeper.markup`."""


class Pace(NamedTuple):
    """One budget for previews, typing and reactions, in the scope that the platform counts by."""

    scope: str
    interval: float
    """The least seconds between two calls."""
    burst: int = 1
    """How many calls the platform lets through at once. What replies use of that is earned back,
    at one for each `interval`, before anything else is shown."""
    counts_typing: bool = True


class Rate(NamedTuple):
    turns: int
    period: float


def _no_place(_: str) -> None:
    return None


def _no_wildcard(_: str) -> None:
    return None


def _no_pace(_: Route) -> None:
    return None


class Traits(Struct, frozen=True, kw_only=True):
    """What a chat adapter declares about its platform."""

    max_text: int | None = None
    """The most that one message holds. With None a reply is one part, files included."""
    measure: Callable[[str], int] = len
    """The size of a text in the platform's unit. The size of a whole is the sum of its pieces."""
    dialect: Dialect | OwnDialect = "plain"
    """What an answer's Markdown is turned into, as `Outgoing.rich`. Only "html" does without
    `max_text`. It is for where nobody can be pinged, so it leaves mentions whole."""
    paste_length: int | None = None
    """Where clients cut a long paste into messages: the least length of a piece but the last."""
    idempotent: bool = False
    """Sending a part's id again shows nothing new, so a repeat needs no label and no cap."""
    previews_at_once: int = 10
    """How many chats can be edited at the adapter's pace within the bot's own rate limit."""
    send_deadline: float = 180
    """Seconds after which the gateway cancels a send, and takes its outcome as unknown."""
    place_of: Callable[[str], int | None] = _no_place
    """Where ids rise within a chat: an `Inbound`'s id, or one that `send` returned, as a number."""
    pace_of: Callable[[Route], Pace | None] = _no_pace
    replies: bool = False
    """A reply comes with the message that it replies to, files included."""
    forwards: bool = False
    """A forward comes as quoted material."""
    comment_wait: float = 0
    """Where a comment comes ahead of its forward: how long a plain text waits for one."""
    edits: bool = False
    """It reports what users edit."""
    deletions: bool = False
    buttons: int = 0
    """The most buttons under one message. More, or longer labels, make a numbered list."""
    label_length: int = 40
    text_beside_buttons: int | None = None
    """Where a message with buttons holds less than `max_text`."""
    few_notices: bool = False
    """Each message is a bother, so a notice goes only if it needs an action or is the answer."""
    wildcard_of: Callable[[str], str | None] = _no_wildcard
    """The entry of `allow` that lets in a user with all of their kind, such as "*@example.org"."""
    most_in_a_row: int = 0
    """Where robots can pass for people: a sender's most messages without a long pause."""

    def may_go_on(self, text: str) -> bool:
        return self.paste_length is not None and len(text) >= self.paste_length


class Policy(Struct, frozen=True, kw_only=True):
    """The settings that apply to the sessions of one adapter."""

    agent: str
    agents: frozenset[str]
    """Every agent that is configured."""
    cancelling: frozenset[str] = frozenset()
    """Those whose work may go on without us even if they have not said so."""
    has_bots: bool = False
    """Its agents are of the type `bot`."""
    unordered: frozenset[str] = frozenset()
    """Bots whose updates do not wait for each other."""
    routes: Mapping[str, str] = field(default_factory=dict)
    notices: Mapping[str, str]
    translations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """All notices by language, in lower case, and under "" the usual ones. Or else empty."""
    platform: str = ""
    commands: frozenset[Command] = frozenset(Command)
    group_context: int = 0
    rate: Rate | None = None
    reads_threads: bool = False
    traits: Traits = Traits()
    allow: frozenset[str] = frozenset()
    when_busy: Literal["queue", "collect", "interrupt"] = "queue"
    resume: bool = True
    announce: bool = True
    max_attempts: int = 3
    max_age: float = 3600
    idle_timeout: float = 600
    work_timeout: float = 6 * 3600
    retention: float = 8 * 86400
    max_queued: int = 100
    max_answer: int = 1_000_000
    max_text: int = 200_000
    max_attachments: int = 20
    max_attachment_size: int = 25 * 1024**2
    max_steps: int = 10_000
    max_step_data: int = 16 * 1024**2

    @property
    def activity_interval(self) -> float:
        """How often a turn's signs of life are stored."""
        return min(self.max_age / 4, 30)

    def in_language(self, language: str | None) -> Self:
        if not self.translations:
            return self
        tag = (language or "").lower().replace("_", "-")
        found = self.translations.get(tag) or self.translations.get(tag.partition("-")[0])
        return replace(self, notices=found or self.translations[""])

    def agent_for(self, route: Route) -> str:
        if not self.routes:
            return self.agent
        in_thread = route.thread and self.routes.get(f"{route.chat}/{route.thread}")
        return in_thread or self.routes.get(route.chat, self.agent)

    def allows(self, message: Message) -> bool:
        group = message.route.chat if message.in_group else None
        return self.lists(message.user, group) or message.paired or message.by_operator

    def lists(self, user: str, group: str | None) -> bool:
        allow = self.allow
        return (
            "*" in allow
            or user in allow
            or group in allow
            or self.traits.wildcard_of(user) in allow
        )


def doubling_delay(failures: int, cap: float, jitter: float) -> float:
    """Seconds to wait: doubling from half a second, and spread so that retries fall apart."""
    return min(0.5 * 2.0 ** min(failures, 16), cap) * (0.75 + jitter / 4)
