"""The session record: everything that recovery needs, and nothing that it can derive."""

from enum import StrEnum
from operator import attrgetter
from typing import Literal, TypeAlias

from msgspec import Struct, field

from turnkeeper.core.record.files import Attachment
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.quotes import Quoted
from turnkeeper.core.record.replies import Choice, Part, ReplyKind

Mode: TypeAlias = Literal["new", "replay", "continue", "attach"]
_key = attrgetter("key")


class Phase(StrEnum):
    IDLE = "idle"
    WAITING = "waiting"
    RECOVERING = "recovering"
    IN_FLIGHT = "in_flight"


class Cause(StrEnum):
    """What cut a turn's latest attempt short."""

    CRASH = "crash"
    HANDOVER = "handover"
    AGENT_DIED = "agent_died"
    AGENT_ERROR = "agent_error"


class HistoryEntry(Struct, frozen=True):
    role: Literal["user", "assistant"]
    text: str


class RunningTool(Struct, frozen=True):
    id: str
    title: str


class Shown(Struct, frozen=True, omit_defaults=True):
    """When a notice appeared in its chat and, if the platform's ids tell, at which place."""

    at: float
    place: int | None = None


class Approval(Struct, frozen=True, kw_only=True):
    """A question that waits for `/approve` or `/deny`."""

    code: str
    ask_id: str
    subject: str
    """A digest of what is asked."""
    asked_at: float
    expires_at: float
    shown: Shown | None = None
    call: int = 0
    """The latest call to have asked it."""
    lasting: bool = False
    """It is about the same action in any attempt, and not only in work that is attached to."""


class Decision(Struct, frozen=True, omit_defaults=True):
    """The answer to a question that a later call may ask again."""

    question: str
    """A digest of its id and its subject."""
    approved: bool
    call: int
    """The latest call to have asked it."""
    lasting: bool = False


class Shelved(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A turn that failed or was parked, for `/retry`."""

    messages: tuple[Message, ...]
    at: float
    notice: str = ""
    shown: Shown | None = None
    steps_under: str = ""
    origin_id: str = ""

    @property
    def code(self) -> str:
        return derive_id(self.messages[-1].key)[:6]

    @property
    def is_outage(self) -> bool:
        return self.notice == "parked_unreachable"


class OpenWork(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that an agent has started and not ended. It outlasts turns."""

    id: str
    title: str
    cue: Message
    """What the turn that checks on it after a restart will run on."""
    expires_at: float
    resumes: int = 0
    lost: bool = False
    """The process that ran it may be gone, and the agent has yet to be told."""


class Preview(Struct, frozen=True, omit_defaults=True):
    """The chat message that shows a turn's answer as it is being written."""

    message_id: str
    about: tuple[str, ...]
    is_buried: bool = False
    """More has been said since, or its turn was cut."""


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One piece of agent work. Only `phases` makes or changes one."""

    id: str
    agent: str
    messages: tuple[Message, ...]
    phase: Phase
    mode: Mode = "new"
    call: int = 0
    """Rises with every mark. A result that names an earlier call is late, and is dropped."""
    attempt: int = 0
    """Calls that may have reached the agent."""
    active_at: float | None = None
    """The first mark, or the agent's latest stored sign of life."""
    not_before: float = 0
    cause: Cause | None = None
    crashes: int = 0
    resumes: int = 0
    errors: int = 0
    deferrals: int = 0
    """Calls in a row that found the agent unavailable."""
    is_unlisted: bool = False
    """So many did that the timeline leaves this call out, unless the agent takes it."""
    presumed: int = 0
    """How many such calls were listed only because no refusal had come yet."""
    committed: bool = False
    """The agent has said that it keeps the prompt."""
    handle: str | None = None
    """The agent's own name for this turn."""
    attachable: bool = False
    """The agent has said that the work goes on without us."""
    spent_before: tuple[int, int] = (0, 0)
    """`crashes` and `resumes`, as they stood when the agent last began the work."""
    began_in: int = 1
    """The attempt in which the agent last began the work. One that attaches repeats nothing."""
    counted: tuple[int, int] = (0, 0)
    """The tokens of that work, in and out, that the timeline has."""
    retried_at: float | None = None
    """When it was opened, if that was to run its messages again."""
    steps_under: str = ""
    """The key of the message that its steps are kept with, if it may have any."""
    inherited_origin: str = ""
    tools: tuple[RunningTool, ...] = ()
    approvals: tuple[Approval, ...] = ()
    decisions: tuple[Decision, ...] = ()
    unanswered: frozenset[str] = frozenset()
    """The subjects of questions that lapsed, and that a late answer may be meant for."""
    former_agent: str | None = None
    """The agent that the turn began with, if that is no longer configured."""
    told: frozenset[str] = frozenset()
    """The notices that a turn gives only once, and has given."""
    follows_cut: bool = False
    follows_outage: bool = False
    """It was waiting when an earlier turn was parked for want of an agent."""
    is_late: bool = False
    """It was opened long after its first message was sent."""
    amended: int = 0
    """How many edits and deletions have changed it. What was made ready before one is void."""
    was_reworded: bool = False
    """An earlier attempt had other words."""

    @property
    def lead(self) -> Message:
        """The message that the answer replies to."""
        return self.messages[-1]

    @property
    def origin_id(self) -> str:
        """Unlike `id` it outlasts a retry, also of only some of its messages."""
        return self.inherited_origin or derive_id(self.lead.key, self.lead.received_at)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(_key, self.messages))

    @property
    def attachments(self) -> list[Attachment]:
        return [file for message in self.messages for file in message.attachments]

    @property
    def is_marked(self) -> bool:
        return self.phase is not Phase.WAITING


class Delivery(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is left to send of a reply. The counts are about its first part."""

    kind: ReplyKind
    parts: tuple[Part, ...]
    about: tuple[str, ...]
    """Keys of the messages that it replies to. An answer closes them when it is delivered."""
    queued_at: float
    sending: bool = False
    """The part may be on its way. After a crash, only such a part can have been shown."""
    first_sent_at: float = 0
    failures: int = 0
    unanswered: int = 0
    """Sends that got no response at all."""
    maybe_shown: bool = False
    not_before: float = 0
    lost: str = ""
    """Why an earlier part of the reply was given up."""
    code: str = ""
    """That of the question or the shelved turn which the notice is about."""
    role: Literal["", "last_word", "apology"] = ""
    """A notice may be all that its message will get, or say that a reply was given up."""
    parts_beside: int = 0
    """In the store, how many last parts are left out. The message's timeline has them."""
    language: str | None = None


class Owed(Struct, frozen=True):
    """An apology that is yet to be taken. It waits outside the outbox, so it holds up nothing."""

    apology: Delivery
    since: float
    due_at: float | None
    """A message from the chat brings it forward. With None, only that does."""


class Unfinished(Struct, frozen=True):
    """A turn that had steps and ended with no answer. The next one is told what it had done."""

    steps_under: str
    asked: str


class Checkpointed(Struct, frozen=True):
    """Whose checkpoint the session has, and how many turns of history it lacks."""

    agent: str
    checksum: int
    behind: int = 0


class Offer(Struct, frozen=True, omit_defaults=True):
    """The buttons of one answer."""

    code: str
    choices: tuple[Choice, ...]
    at: float
    by_number: bool = False
    """They were shown as a list, and nothing has been said since."""


class Recent(Struct, frozen=True):
    """The files of a past turn."""

    files: tuple[Attachment, ...]
    turns_since: int = 0


class Backdrop(Struct, frozen=True, omit_defaults=True):
    """What the chat shows beside the turns of its history."""

    unseen: tuple[Quoted, ...] = ()
    """What the operator has sent since the latest turn was opened."""
    talk_until: float = 0
    """Talk up to this time has been given to a turn."""
    joined_at: str | None = None
    """The message that brought the bot into a thread. Empty until a new session's first turn."""
    recent: tuple[Recent, ...] = ()
    offers: tuple[Offer, ...] = ()


class Cancel(Struct, frozen=True, omit_defaults=True):
    """The end of a turn, which its agent has yet to hear of."""

    session: "Session"
    """As much of it as names the turn."""
    until: float
    failures: int = 0
    not_before: float = 0

    @property
    def turn_id(self) -> str:
        return self.session.turn.id if self.session.turn else ""


class Session(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    id: str
    """Names the conversation to agents. `/new` replaces it."""
    turn: Turn | None = None
    outbox: tuple[Delivery, ...] = ()
    preview: Preview | None = None
    bindings: dict[str, str] = field(default_factory=dict)
    """For each agent by name, its own name for this conversation."""
    work: tuple[OpenWork, ...] = ()
    shelved: tuple[Shelved, ...] = ()
    shelf: tuple[Message, ...] = ()
    """Format 1's only shelved turn. Reading moves it to `shelved`."""
    owed: Owed | None = None
    last_turn_cut: bool = False
    """The latest turn was parked, which the next prompt's note will say."""
    unfinished: tuple[Unfinished, ...] = ()
    checkpoint: Checkpointed | None = None
    cancels: tuple[Cancel, ...] = ()
    backdrop: Backdrop | None = None

    @property
    def open_keys(self) -> tuple[str, ...]:
        """The messages that have left the inbox and have no outcome yet."""
        keys: list[str] = []
        for reply in self.outbox:
            if reply.kind == "answer":
                keys += reply.about
        if self.turn:
            keys += self.turn.keys
        return tuple(keys)
