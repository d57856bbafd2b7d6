"""What a chat adapter hands over."""

from typing import Any, TypeAlias

from msgspec import Struct

from turnkeeper.core.record.files import File, RemoteFile
from turnkeeper.core.record.ids import make_key
from turnkeeper.core.record.quotes import Cited


class Inbound(Struct, frozen=True, kw_only=True):
    """A chat message, translated by its adapter."""

    id: str
    """The platform's id. With `chat` and `scope`, it tells a repeat from a new message."""
    chat: str
    user: str
    text: str = ""
    thread: str | None = None
    attachments: tuple[File | RemoteFile, ...] = ()
    scope: str = ""
    """The bot's identity, where another bot could see the same ids for other messages."""
    user_name: str | None = None
    handle: str | None = None
    """The sender's username, without "@"."""
    language: str | None = None
    """The sender's, as a tag such as "pt-BR"."""
    in_group: bool = False
    addressed: bool = True
    """In a group: whether it mentions the bot, replies to it, or is a command for it."""
    from_bot: bool = False
    quoted: str | None = None
    """The text of the message that this one replies to, where `context` does not have that."""
    context: tuple[Cited, ...] = ()
    """What it replies to, and what it forwards. None of that is in `text` or `attachments`."""
    metadata: Any = None
    """Anything that JSON can hold, for the agent."""
    album: str | None = None
    """Messages that share this, and come close together from one user, make one turn."""
    is_press: bool = False
    """It is a button's command, so `id` names the press and not a message to reply to."""
    encrypted: bool = False
    """Its content cannot be read, which its sender is told."""
    larger_than: int | None = None
    """It was not fetched, for being past this limit in bytes. Its sender is told."""
    sent_at: float | None = None
    """When the platform says that it was sent, in seconds since the epoch."""
    update: str | None = None
    """For a bot: the delivery as it came. It gets notices only if it is `addressed`."""
    expires_in: float | None = None
    """For a bot: the seconds that the platform gives it. It waits for no other update."""


class Edited(Struct, frozen=True, kw_only=True):
    """A user has changed a message's words or files. A link preview is no edit."""

    id: str
    """Tells it from other edits of the same message."""
    message: Inbound
    """As it now stands, under its first `id` and `sent_at`."""
    at: float | None = None
    """When the platform says that it was changed."""


class Deleted(Struct, frozen=True, kw_only=True):
    """A message is gone from its chat, whoever took it away."""

    id: str
    """The message's own."""
    chat: str
    scope: str = ""


class Unreadable(Struct, frozen=True, kw_only=True):
    """A delivery that holds no message for us. It is recorded, so that it can be acknowledged."""

    id: str
    reason: str
    """In the adapter's words, with no chat text: it is logged."""
    chat: str = ""
    scope: str = ""


class Bounced(Struct, frozen=True, kw_only=True):
    """The platform's late word that a part which it had accepted was not delivered."""

    id: str
    chat: str
    receipt: str
    """From the part's `Outgoing`."""
    reason: str
    thread: str | None = None
    scope: str = ""
    fix: str = ""
    """Set where the cause is one that only the operator can cure. Health shows it."""


Arrival: TypeAlias = Inbound | Edited | Deleted | Unreadable | Bounced


def message_key(adapter: str, item: Inbound | Deleted | Unreadable | Bounced) -> str:
    return make_key(adapter, item.scope, item.chat, item.id)
