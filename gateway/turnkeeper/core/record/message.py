"""A message as the store keeps it."""

import re
from enum import StrEnum
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from turnkeeper.core.record.files import Attachment
from turnkeeper.core.record.ids import Route, derive_id, make_key
from turnkeeper.core.record.quotes import Quoted
from turnkeeper.core.record.replies import Part

FORMAT = 2
"""The version of everything that the gateway stores."""

_CODE = re.compile("[0-9a-f]{6}")
_CHOICE = re.compile(r"/choose ([0-9a-f]{10} [0-9]{1,3})")


class Refusal(StrEnum):
    """Why a message never reaches an agent."""

    NOT_ALLOWED = "not_allowed"
    NOT_ADDRESSED = "not_addressed"
    FROM_BOT = "from_bot"
    UNREADABLE = "unreadable"
    UNPAIRED = "unpaired"
    ENCRYPTED = "encrypted"
    BLANK = "blank"
    TOO_LONG = "too_long"
    TOO_MANY_FILES = "too_many_files"
    FILE_TOO_LARGE = "file_too_large"
    NO_ROOM_FOR_FILES = "no_room_for_files"
    INBOX_FULL = "inbox_full"
    TOO_FAST = "too_fast"
    STILL_TOO_FAST = "still_too_fast"
    """Its sender has been told already."""


class Command(StrEnum):
    STOP = "stop"
    NEW = "new"
    RETRY = "retry"
    STATUS = "status"
    HELP = "help"
    APPROVE = "approve"
    DENY = "deny"


class Errand(StrEnum):
    """What the operator or a platform, and never a user, can put in an inbox."""

    SEND = "send"
    """Deliver `parts`: for the message `about`, if one is named, and any others in `carried`."""
    RERUN = "rerun"
    """Run the messages in `carried` again."""
    BOUNCE = "bounce"
    """The answer to the message `about` did not arrive after all, for the reason in `text`."""
    EDIT = "edit"
    """The message `about` now reads as the one in `carried`."""
    DELETE = "delete"
    """The message `about` is gone from its chat."""
    STOP = "stop"
    """End the message `about`, if it is still open."""
    REFUND = "refund"
    """The replica of the turn in `text` was alive after all: `"<turn id> <its crashes before>"`."""
    DISMISS = "dismiss"
    """Take the messages in `carried` off the list of the unanswered."""


class Update(Struct, frozen=True, omit_defaults=True):
    """A delivery in the platform's own form, for a bot."""

    body: str
    expires_at: float | None = None
    """When the platform stops waiting for its answer."""
    is_quiet: bool = False
    """Nobody is waiting for an answer in the chat, so it gets no notice."""


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message as it is stored: everything needed to run it again, and to answer it."""

    format: int
    key: str
    id: str
    route: Route
    user: str
    received_at: float
    sent_at: float | None = None
    """On the platform's clock."""
    place: int | None = None
    """Its place in its chat, where the platform's ids tell."""
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    user_name: str | None = None
    handle: str | None = None
    language: str | None = None
    in_group: bool = False
    quoted: str | None = None
    """Format 1's only quoted material."""
    context: tuple[Quoted, ...] = ()
    metadata: Any = None
    edited_at: tuple[float, ...] = ()
    """By the platform's clock and then, for two edits in one of its seconds, by ours."""
    choice: str = ""
    """Names the agent's button that was pressed, until its label and value are filled in."""
    pressed: str | None = None
    command: Command | None = None
    greets: bool = False
    """It is `/start`, which is help of another kind."""
    had_files: bool = False
    """It is a command that takes no files and no forward, so they were not kept."""
    refusal: Refusal | None = None
    album: str | None = None
    goes_on: bool = False
    """It is as long as a piece of a paste that the user's client has cut up."""
    is_press: bool = False
    paired: bool = False
    """Its sender is allowed by pairing, and not by the config."""
    by_operator: bool = False
    agent: str | None = None
    """The agent that started this turn itself. Then there is no text."""
    ends_work: str | None = None
    errand: Errand | None = None
    about: str | None = None
    parts: tuple[Part, ...] = ()
    carried: tuple["Message", ...] = ()
    update: Update | None = None
    marked_for: str = ""
    """Only in an inbox: the write that stored it is also its turn's first mark, for this agent."""

    @property
    def reply_target(self) -> str | None:
        """The id to reply to, if this is a message that the chat shows."""
        return None if self.is_press or self.by_operator or self.agent else self.id

    @property
    def is_speech(self) -> bool:
        """A user said it, and to the agent."""
        return not (self.command or self.errand or self.by_operator or self.agent)

    @property
    def quotes(self) -> tuple[Quoted, ...]:
        if self.quoted:
            return (*self.context, Quoted(kind="reply", text=self.quoted))
        return self.context

    @property
    def is_forward(self) -> bool:
        return bool(self.context) and any(each.kind == "forward" for each in self.context)

    @property
    def own_files(self) -> list[Attachment]:
        return [file for file in self.attachments if not file.quote]

    @property
    def brings_material(self) -> bool:
        """Files or a forward. What it replies to was in the chat already."""
        return bool(self.own_files) or self.is_forward

    @property
    def argument(self) -> str:
        """What follows a command."""
        return "".join(self.text.split(maxsplit=1)[1:])

    @property
    def code(self) -> str:
        """The question or turn that a command names. After `/approve`, any word is taken as one."""
        word = "".join(self.argument.split(maxsplit=1)[:1]).lower()
        is_answer = self.command in (Command.APPROVE, Command.DENY)
        return (
            word if is_answer or (self.command is Command.RETRY and _CODE.fullmatch(word)) else ""
        )


def choice_in(message: Message) -> str:
    """The agent's button that it is a press of, if any."""
    pressed = _CHOICE.fullmatch(message.text) if message.is_press else None
    return pressed[1] if pressed else ""


def agent_message(after: Message, agent: str, now: float) -> Message:
    """What an agent-started turn runs on. It has the access of the message that it follows from."""
    message_id = derive_id(after.key, agent, now)
    return Message(
        format=FORMAT,
        key=make_key(after.route.adapter, "agent", after.route.chat, message_id),
        id=message_id,
        route=after.route,
        user=after.user,
        received_at=now,
        language=after.language,
        in_group=after.in_group,
        paired=after.paired,
        by_operator=after.by_operator,
        agent=agent,
    )


def operators_message(route: Route, kind: str, message_id: str, now: float) -> Message:
    """With nothing in it yet."""
    return Message(
        format=FORMAT,
        key=make_key(route.adapter, f"operator-{kind}", route.chat, message_id),
        id=message_id,
        route=route,
        user="operator",
        received_at=now,
        by_operator=True,
    )


def tags(message: Message) -> tuple[str, ...]:
    """What an operator can look a message up by."""
    return (f"id:{message.id}", f"chat:{message.route.chat}", f"user:{message.user}")


def unreadable_message(key: str, route: Route) -> Message:
    """A stand-in for a message whose stored form is damaged: enough to tell its sender so."""
    return Message(
        format=FORMAT,
        key=key,
        id=unquote(key.rpartition("/")[2]),
        route=route,
        user="",
        received_at=0,
        refusal=Refusal.UNREADABLE,
    )
