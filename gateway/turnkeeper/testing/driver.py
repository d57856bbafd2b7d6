"""What the suite needs from a platform: its users' hands and eyes, and ways to make it fail."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

from turnkeeper import File


class Feature(Enum):
    """What a platform may lack. A test that needs a missing feature is not collected."""

    GROUPS = auto()
    THREADS = auto()
    BOTS = auto()
    """Other bots can write where ours listens."""
    QUOTES = auto()
    """A reply comes with the text of the message that it replies to."""
    FILES = auto()
    USER_EDITS = auto()
    USER_DELETES = auto()
    LONG_PASTES = auto()
    """Its clients cut a long paste into several messages."""
    SPLITTING = auto()
    """A message has a size limit."""
    MARKUP = auto()
    PINGS = auto()
    PREVIEWS = auto()
    TYPING = auto()
    BUTTONS = auto()
    BLOCKING = auto()
    CREDENTIALS = auto()
    """The bot has an account, which strangers can write to and whose token can be revoked."""
    LISTENING = auto()
    """The adapter polls or keeps a socket."""
    BACKLOG = auto()
    """What is written while the gateway is down reaches it afterwards."""
    RETRY_AFTER = auto()
    """Its rate limit says how long to wait."""
    SHOWN_ONCE = auto()
    """Idempotent sends or a look-up keep an unconfirmed part from showing twice."""


@dataclass(frozen=True)
class Chat:
    """A place to write in, and the person who writes there. Ids are as `allow` takes them."""

    id: str
    user: str
    thread: str | None = None


@dataclass(frozen=True, kw_only=True)
class Shown:
    """One of the bot's messages, as people see it now."""

    id: str
    text: str
    """With escapes undone. Marks of style may be left in."""
    thread: str | None = None
    files: Sequence[File] = ()
    buttons: Sequence[str] = ()
    """The command of each."""
    labels: Sequence[str] = ()
    """What each of them reads."""
    pinged: Sequence[str] = ()
    """Whoever its text has notified, in this or any earlier version."""


class Fault(Protocol):
    @property
    def hits(self) -> int:
        """How many calls it has struck."""

    def release(self) -> None:
        """Strike no more calls, and let the held ones go on."""


class Driver(Protocol):
    """One fresh platform for each test, made without arguments and entered with `async with`.

    A member whose comment starts with a feature can be left out where `lacks` has that feature.
    """

    lacks: ClassVar[Set[Feature]]
    max_text: int
    """SPLITTING: the most ASCII letters that one message holds."""
    paste_length: int
    """LONG_PASTES: the length at which clients cut."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    def settings(self, url: str) -> Mapping[str, Any]:
        """The adapter's table, with `type` and without `allow`. It will be served at `url`."""

    @property
    def secrets(self) -> Sequence[str]:
        """What must never be in a log or in health."""

    async def private_chat(self) -> Chat:
        """A new person's chat with the bot. This and `group` may come before the gateway starts."""

    async def group(self, *, thread: bool = False) -> Chat:
        """GROUPS: a new group with the bot and a new person in it. THREADS: a thread in one."""

    async def say(
        self,
        chat: Chat,
        text: str,
        *,
        mention: bool = False,
        files: Sequence[File] = (),
        reply_to: str | None = None,
        as_bot: bool = False,
    ) -> str:
        """Write, and return the message's id. Messages reach the gateway in the order written.

        `mention` starts it with a mention of the bot. Several files go as a client would send them,
        which may be as an album. `reply_to` is the id of anyone's message.
        """

    async def deliver_again(self, chat: Chat, message_id: str) -> None:
        """Hand the gateway a message once more, as the platform does when an ack is lost."""

    async def edit(self, chat: Chat, message_id: str, text: str) -> None:
        """USER_EDITS."""

    async def delete(self, chat: Chat, message_id: str) -> None:
        """USER_DELETES."""

    async def press(self, chat: Chat, message: Shown, command: str) -> None:
        """BUTTONS."""

    async def shown(self, chat: Chat) -> Sequence[Shown]:
        """The bot's messages in a chat and all its threads, oldest first, without deleted ones."""

    async def saw_typing(self, chat: Chat) -> bool:
        """TYPING."""

    def pings(self, chat: Chat) -> str:
        """PINGS: text that would notify `chat.user`, and everyone, if it were sent as it is."""

    # Each of these strikes the call that posts a text message.

    def throttle_send(self, seconds: int) -> Fault:
        """Refuse one with the rate limit's error."""

    def break_sends(self) -> Fault:
        """Refuse all of them with a 503, until released."""

    def reject_send(self) -> Fault:
        """MARKUP: refuse one as malformed."""

    def drop_send(self, skip: int) -> Fault:
        """Let `skip` pass. Show the next one, and close its connection without an answer."""

    def hold_send(self, skip: int) -> Fault:
        """Let `skip` pass. Show the next one, and never answer."""

    def hang_receiving(self) -> Fault:
        """LISTENING: the poll or socket goes silent without closing. New ones work on release.

        The test waits for the adapter to notice, so have `settings` make that quick.
        """

    def refuse_connections(self) -> Fault:
        """LISTENING: answer the first call that `listen` makes with a 502, until released."""

    async def block(self, chat: Chat, blocked: bool) -> None:
        """BLOCKING: whether sends to this chat are refused for good."""

    async def revoke(self, revoked: bool) -> None:
        """CREDENTIALS: whether the bot's token is refused."""


@runtime_checkable
class Forwards(Protocol):
    """The driver of an adapter that declares `Traits.forwards`."""

    async def forward(
        self, chat: Chat, text: str, *, files: Sequence[File] = (), comment: str = ""
    ) -> None:
        """Pass on somebody else's message, as a client would."""


@runtime_checkable
class SeesReactions(Protocol):
    """The driver of an adapter that `Reacts`."""

    async def reactions(self, chat: Chat, message_id: str) -> Sequence[str]:
        """The bot's, on a user's message."""
