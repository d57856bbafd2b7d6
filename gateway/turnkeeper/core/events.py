"""What goes into a step, and what comes out of it.

Calls, sends and cancels are not effects. The record itself says what should be running: a marked
turn has a call, and a `sending` part has a send. So none can start before it is stored.
"""

from enum import StrEnum
from typing import Literal, TypeAlias

from msgspec import Struct

from turnkeeper.core.record.files import Attachment
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.replies import Choice, Piece
from turnkeeper.core.record.session import Cause, HistoryEntry, RunningTool, Session
from turnkeeper.core.record.steps import StepHead
from turnkeeper.core.record.timeline import Entry, Label


class Claimed(Struct, frozen=True):
    """This process has just become the owner. It is always the first event."""

    abandoned: bool
    waited: float = 0
    """How long it may have been due with no replica having room for it."""
    doubted_until: float = 0
    """Until then, an owner that was given up for dead may yet turn out to be alive."""


class Woken(Struct, frozen=True):
    """Mail has come, or a wait is over."""


class TurnEvent(Struct, frozen=True):
    """An event about one call of one turn. It is dropped if the turn has moved on."""

    turn_id: str
    call: int


class Ready(TurnEvent, frozen=True):
    """The waiting turn has a slot, and every attachment is stored or known to be gone."""

    waited: float = 0
    messages: tuple[Message, ...] | None = None
    """The turn's messages, if their attachments have changed state."""
    amended: int = 0
    """As in the turn that was made ready."""


class Heard(TurnEvent, frozen=True):
    """The transcription of one of the waiting turn's voice notes is over."""

    file: Attachment
    place: int
    """Among the turn's attachments."""
    amended: int
    failure: str = ""
    """Why the server gave no words."""


class Evidence(StrEnum):
    """What an agent can say about a turn that was cut."""

    RUNNING = "running"
    HAS_PROMPT = "has_prompt"
    HAS_TEXT_ONLY = "has_text_only"
    LACKS_PROMPT = "lacks_prompt"
    CANNOT_TELL = "cannot_tell"
    UNREACHABLE = "unreachable"


class Examined(TurnEvent, frozen=True):
    evidence: Evidence


class Progressed(TurnEvent, frozen=True):
    """The agent has shown life, and perhaps said something that recovery needs."""

    committed: bool = False
    tools: tuple[RunningTool, ...] | None = None
    handle: str | None = None


class Unrefused(TurnEvent, frozen=True):
    """The call has lasted longer than the agent takes to refuse one. It is no sign of progress."""


class Lasts(TurnEvent, frozen=True):
    """The agent has said whether its work goes on without us, which is no sign of progress."""

    attachable: bool


class Outlived(TurnEvent, frozen=True):
    """The call has been attached for so long that its work is not what cut the earlier ones."""


class Stepped(TurnEvent, frozen=True):
    key: str
    head: StepHead
    body: bytes


class Said(Stepped, frozen=True):
    """The agent has words for the chat, ahead of its answer."""

    text: str
    pieces: tuple[Piece, ...] | None = None
    choices: tuple[Choice, ...] = ()


class SessionBound(TurnEvent, frozen=True):
    value: str
    lost: bool = False


class WorkChanged(TurnEvent, frozen=True):
    work_id: str
    title: str
    running: bool


class WorkLost(Struct, frozen=True):
    """An agent's process has died, and its background work with it."""

    agent: str


class Used(Struct, frozen=True):
    """Tokens, in and out. They count even if their turn has ended meanwhile, as by a stop."""

    turn_id: str
    key: str
    agent: str
    attempt: int
    tokens: tuple[int, int]
    is_repeat: bool


class Asked(TurnEvent, frozen=True):
    ask_id: str
    text: str
    timeout: float
    standing_answer: bool | None = None
    """The operator's answer to every question, if there is one."""
    lasting: bool = False


class PreviewWanted(TurnEvent, frozen=True):
    """The turn has run long enough, and has something to show."""


class Answered(TurnEvent, frozen=True):
    """The answer is whole. With no text and no files, the agent chose to be silent."""

    text: str
    files: tuple[Attachment, ...] = ()
    pieces: tuple[Piece, ...] | None = None
    """The text in the platform's dialect, if it has one."""
    said: tuple[str, ...] = ()
    """What went to the chat ahead of it."""
    checkpoint: bytes | None = None
    by_itself: bool = False
    """The agent has put its answer in the chat."""
    choices: tuple[Choice, ...] = ()


Declined: TypeAlias = Literal["too_large", "filtered", "out_of_tokens", "maybe_done"]
"""Why a working agent gave no answer to one message. Each is the name of a notice."""


class Failed(TurnEvent, frozen=True):
    reason: str
    retry: bool = False
    detail: str = ""
    declined: Declined | None = None


class TimedOut(TurnEvent, frozen=True):
    reason: str = "the agent gave no sign of life for idle_timeout"


class Interrupted(TurnEvent, frozen=True):
    """The call was cut, though this process lives on."""

    cause: Cause
    reason: str = ""


class Detached(TurnEvent, frozen=True):
    """The agent no longer has the work that the call was to attach to."""


class Unavailable(TurnEvent, frozen=True):
    reason: str
    retry_after: float | None = None
    taken: bool = False
    """The agent may have begun the turn before it said so."""
    is_platform: bool = False
    """It is the platform that will not take what the agent sends, and so no notice either."""


class SendResult(StrEnum):
    ACCEPTED = "accepted"
    LATER = "later"
    SERVER_ERROR = "server_error"
    NO_RESPONSE = "no_response"
    REJECTED = "rejected"
    CHAT_CLOSED = "chat_closed"


class Sent(Struct, frozen=True):
    """A send has returned, one way or another."""

    part_id: str
    result: SendResult
    reason: str = ""
    retry_after: float | None = None
    message_id: str | None = None


class CancelTried(Struct, frozen=True):
    turn_id: str
    try_again: bool = False


Event: TypeAlias = Claimed | Woken | TurnEvent | Sent | WorkLost | CancelTried | Used


class Consume(Struct, frozen=True):
    """Take a message out of the inbox."""

    key: str


class Journal(Struct, frozen=True):
    """Add to a message's timeline. An entry with an outcome closes the message."""

    key: str
    entry: Entry


class Relabel(Struct, frozen=True):
    """Say what state an open message is in."""

    key: str
    label: Label | None


class Reopen(Struct, frozen=True):
    """Make a message open and queued, recording it anew if its record has expired."""

    message: Message


class Remember(Struct, frozen=True):
    entries: tuple[HistoryEntry, ...]


class ClearHistory(Struct, frozen=True):
    pass


class Decide(Struct, frozen=True):
    """Answer an agent's question."""

    ask_id: str
    approved: bool


class KeepStep(Struct, frozen=True):
    message: str
    key: str
    head: StepHead
    body: bytes


class Spend(Struct, frozen=True):
    """Drop the results of a message's steps."""

    message: str


class KeepCheckpoint(Struct, frozen=True):
    data: bytes


class Release(Struct, frozen=True):
    """Tell the agent that the answer to the turn that was open in `session` is stored."""

    session: Session


Effect: TypeAlias = (
    Consume
    | Journal
    | Relabel
    | Reopen
    | Remember
    | ClearHistory
    | Decide
    | KeepStep
    | Spend
    | KeepCheckpoint
    | Release
    | Used  # To be counted in the metrics.
)
