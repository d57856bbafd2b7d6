"""What a chat adapter implements.

An adapter translates messages and classifies errors. Retrying, ordering, access and storage belong
to the engine. `ChatAdapter` is required; each of the other protocols is taken up if it is there.
"""

import socket
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Protocol, runtime_checkable

from aiohttp import ClientSession, web
from msgspec import Struct
from pydantic import Field

from turnkeeper.core.arrivals import Arrival, Inbound
from turnkeeper.core.policy import Traits
from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Command, Refusal
from turnkeeper.core.record.quotes import Cited
from turnkeeper.core.record.replies import Button, ReplyKind
from turnkeeper.core.record.timeline import Outcome
from turnkeeper.ports.settings import Commands, Count, Id, Ids, Limits, Settings, Trimmed, Turns


class AdapterSettings(Settings):
    """The keys of every `[adapters.NAME]` table. An adapter's `Settings` class extends it."""

    allow: Ids = frozenset()
    """Ids of users and of groups, or "*"."""
    agent: str | None = None
    routes: dict[Id, str] = Field(default_factory=dict)
    """The agent for a chat, or for "chat/thread", where it is not `agent`."""
    pairing: bool = False
    """Whether a stranger who writes in private gets a code for `turnkeeper pair`."""
    stream: bool = True
    follow_threads: bool = True
    """Whether every message addresses the bot in a group's thread that it is answering in."""
    greeting: Trimmed | None = Field(default=None, max_length=4000)
    """Answers `/start`, without a turn."""
    commands: Commands = frozenset(Command)
    """The gateway's own. Any other goes to the agent."""
    group_context: Count = Field(default=0, ge=0, le=50)
    """How many messages to keep of what allowed members of a group say to each other."""
    rate: Turns | None = None
    reaction: Trimmed = Field(default="👀", max_length=100)
    """Put on a message that has to wait."""


class Outgoing(Struct, frozen=True, kw_only=True):
    """One part of an answer or a notice. It fits the adapter's `Traits`."""

    id: str
    """The same on every attempt: the key for a platform's idempotency."""
    route: Route
    kind: ReplyKind
    text: str
    """Plain text, to be shown as it is. It may be empty beside a file."""
    rich: str | None = None
    """The same in the adapter's dialect. Where it is set, send it instead of `text`."""
    reply_to: str | None = None
    files: tuple[File, ...] = ()
    """At most one, and then with no text, unless the adapter takes replies unsplit."""
    buttons: tuple[Button, ...] = ()
    """A press comes back as an `Inbound`. With no `Traits.buttons`, they can be left out."""
    receipt: str = ""
    """Up to 512 ASCII characters that name this part in a `Bounced`."""
    user: str = ""
    """For a preview: whose turn it shows."""
    so_far: str = ""
    """For the edit of a preview: the start of the answer's own Markdown, which only ever grows."""


class PlatformError(Exception):
    """A call to the platform failed. `reason` is logged and shown in health: no chat text."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class TryLater(PlatformError):
    """Refused for now, and nothing was shown: it will pass, or the operator can fix it.

    Such as a rate limit, no connection, revoked credentials or an unpaid bill. `reason` names the
    fix, if there is one. The chat's later replies wait behind the part.
    """

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Unconfirmed(PlatformError):
    """It may have gone through: a time-out, a dropped connection or, with `responded`, a 5xx."""

    def __init__(self, reason: str, *, responded: bool = False) -> None:
        super().__init__(reason)
        self.responded = responded


class Rejected(PlatformError):
    """Refused for good as it stands. The engine tries a plainer form of a part before giving up.

    `fix` is for what the operator can cure but a chat can do without, such as the right to upload
    files. Nothing waits for it, and health shows it.
    """

    fix = ""

    def __init__(self, reason: str, *, fix: str = "") -> None:
        super().__init__(reason)
        self.fix = fix


class ChatClosed(Rejected):
    """Nothing can be sent to this chat: the bot is blocked or removed, or the chat is gone."""


class Status(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    REFUSED = "refused"
    """For good, and recorded."""
    BUSY = "busy"
    """The inbox, the file budget or the rate is spent. Nothing was stored: come again."""


class Receipt(Struct, frozen=True):
    status: Status
    refusal: Refusal | None = None
    retry_after: float | None = None
    """Past the rate: the seconds until this sender has room."""


class Settled(Struct, frozen=True):
    """What became of a message, once its replies are stored."""

    outcome: Outcome | None
    replies: tuple[Outgoing, ...] = ()


class ChatHost(Protocol):
    """What the gateway lends to a chat adapter. Its coroutines may raise `StoreUnavailable`."""

    @property
    def name(self) -> str: ...

    @property
    def http(self) -> ClientSession:
        """Shared, with no cookies, no cap on connections and no deadline except on connecting."""

    @property
    def limits(self) -> Limits: ...

    async def dial(self, host: str, port: int) -> socket.socket:
        """For what is not HTTP: a TCP connection, through the adapter's `proxy` if it names one.

        The socket does not block, and is the caller's to close. Raises `OSError` within 10 s.
        """

    async def accept(
        self,
        items: Sequence[Arrival],
        *,
        cursor: Mapping[str, str] | None = None,
    ) -> Sequence[Receipt]:
        """Store a batch, in order. Acknowledge it to the platform only after this returns.

        The values of `cursor` are written with it, for `recall` to read.
        """

    async def offer(self, item: Inbound) -> Receipt:
        """Like `accept`, for a sender that can be told to come again: the receipt may be BUSY."""

    async def settled(self, item: Inbound, timeout: float) -> Settled:
        """Wait until the replies to an accepted message are stored. No outcome if time runs out."""

    async def recall(self, key: str) -> str | None:
        """Read a cursor, or a value that `remember` stored."""

    async def recall_all(self) -> Mapping[str, str]: ...

    async def allows(self, user: str, group: str | None = None) -> bool:
        """For what is not a message, such as an invitation. Messages are checked by `accept`."""

    def warn(self, event: str, **fields: object) -> None:
        """Log something in the adapter's own words."""

    def report(self, reason: str, fix: str) -> None:
        """Have this replica's health show, for 15 minutes, what only the operator can cure."""

    def is_operator(self, request: web.BaseRequest) -> bool:
        """Whether a request bears the admin token."""

    async def remember(self, key: str, value: str | None, ttl: float | None = None) -> None:
        """Keys of the form "KIND:CHAT" and "KIND:CHAT:…" are erased with their chat's data.

        A key that also fits a chat with a longer id, which the store knows, stays with that one.
        """

    def beat(self) -> None:
        """Report that a receive cycle has completed, with or without messages."""


class ChatAdapter(Protocol):
    """Registered under the entry point group `turnkeeper.adapters`.

    The class has a `Settings` attribute, and is called as `cls(settings, host)`. That call may
    raise `SetupError`. It opens no connection.
    """

    @property
    def traits(self) -> Traits: ...

    async def send(self, part: Outgoing) -> str | None:
        """Send once, and return the platform's id for the message. Raises a `PlatformError`."""


@runtime_checkable
class Listens(Protocol):
    """Receives by polling or over a socket. One replica at a time does so."""

    @property
    def beat_within(self) -> float:
        """After this many seconds without `host.beat()`, `listen` is cancelled and run again."""

    async def listen(self) -> None:
        """Receive until cancelled. After a `PlatformError` it is run again, with backoff."""


@runtime_checkable
class Serves(Protocol):
    """Receives requests at `/adapters/NAME`."""

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Answer a request. `BadInput` and `StoreUnavailable` are turned into responses."""


@runtime_checkable
class Downloads(Protocol):
    async def download(self, ref: str, max_bytes: int) -> bytes:
        """Fetch a `RemoteFile`. Raises `Rejected` if it is gone or too large.

        That error's reason is shown to the user.
        """


@runtime_checkable
class ShowsTyping(Protocol):
    @property
    def typing_lasts(self) -> float: ...

    async def show_typing(self, route: Route, message_id: str) -> None:
        """Show that the answer to a message is being written, for `typing_lasts` seconds."""


@runtime_checkable
class ClearsTyping(Protocol):
    """Beside `ShowsTyping`, where the sign would outlast a turn for long."""

    async def clear_typing(self, route: Route) -> None:
        """Called once the agent has stopped working, if `show_typing` was."""


@runtime_checkable
class Edits(Protocol):
    """Can change its own messages, which is what streaming previews need."""

    @property
    def edit_interval(self) -> float:
        """The seconds between edits in one chat that keep within the platform's rate limit."""

    async def edit(self, message_id: str, part: Outgoing) -> None:
        """Make a message show `part`, which has no files. No change at all is a success.

        Each content comes under an id of its own. Raises what `send` raises.
        """

    async def delete(self, route: Route, message_id: str) -> None:
        """One that is gone already is a success."""


@runtime_checkable
class Drafts(Protocol):
    """Shows an answer as it is written, in a way that fades by itself and leaves no message."""

    def draft_lasts(self, route: Route) -> float | None:
        """In seconds. None where previews are to be used."""

    async def show_draft(self, part: Outgoing) -> None:
        """All of a turn have one `id` and `reply_to`. After `Rejected`, previews take over."""


@runtime_checkable
class Reacts(Protocol):
    async def show_waiting(self, route: Route, message_id: str, emoji: str) -> None:
        """Doing it again shows nothing new. A `Rejected` with a `fix` turns it off for a while."""


@runtime_checkable
class ReadsThreads(Protocol):
    async def thread_before(self, route: Route, message_id: str, limit: int) -> Sequence[Cited]:
        """The thread's first message and its latest `limit` before this one, oldest first.

        It has a few seconds. After a `PlatformError` the turn goes on without.
        """


@runtime_checkable
class LooksUp(Protocol):
    async def find(self, part: Outgoing, since: float) -> str | None:
        """After an unconfirmed send: the platform's id for the part, or None if it is not there.

        It was not sent before the time `since`. Raises `Rejected` if there is no telling, and
        then the part is sent again with a label.
        """
