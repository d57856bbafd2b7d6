"""What an agent adapter implements.

An adapter translates a request into its agent's protocol, and the response into events. It says
what kind of failure it met, and never retries a turn: the engine does, so that retries are stored.
"""

from collections.abc import AsyncGenerator, Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, runtime_checkable

from aiohttp import ClientSession
from msgspec import Struct, field, json
from msgspec.structs import force_setattr
from pydantic import Field

from turnkeeper.core.events import Declined, Evidence
from turnkeeper.core.record.files import File
from turnkeeper.core.record.message import Update
from turnkeeper.core.record.quotes import Quote
from turnkeeper.core.record.replies import Choice
from turnkeeper.core.record.session import HistoryEntry, Mode
from turnkeeper.core.record.steps import Step
from turnkeeper.core.text import quoting
from turnkeeper.core.text.prompts import Prompt, quoted
from turnkeeper.ports.settings import Budget, Duration, Limits, Settings

_MOST_TOKENS = 10**10


class AgentSettings(Settings):
    """The keys of every `[agents.NAME]` table. An agent's `Settings` class extends it."""

    history: int = Field(default=20, ge=0, le=100)
    """How many finished turns go with each request."""
    earlier_files: Budget = 10 * 1024**2
    """How many bytes of the latest turns' files go with each request."""
    max_concurrent: int = Field(default=1000, gt=0)
    approvals: Literal["ask", "allow", "deny"] = "ask"
    approval_timeout: Duration = Field(default=600, gt=0)
    binding_has_history: ClassVar[bool] = True
    """Once it is `Bound`, the agent remembers files and a thread, and is not given them again."""


class Sender(Struct, frozen=True):
    id: str = ""
    name: str | None = None
    handle: str | None = None
    language: str | None = None


class TurnRequest(Struct, frozen=True, kw_only=True):
    turn_id: str
    """The same on every attempt, and what an agent dedupes on."""
    session_id: str
    """Names the conversation. It changes with `/new`."""
    attempt: int
    mode: Mode
    """With "attach" nothing is to be sent: the work is under way, and its output is wanted."""
    text: Prompt
    """The user's words or, in a continuation, the gateway's instruction."""
    note: str | None = None
    """Words from the gateway to show the model beside `text`."""
    original_text: str | None = None
    """In a continuation, the user's words."""
    user: str = ""
    attachments: tuple[File, ...] = ()
    history: tuple[HistoryEntry, ...] = ()
    """The latest finished turns, but for those that `checkpoint` already has."""
    quoted: str | None = None
    """The text of the message that the user replied to or forwarded. `context` has more."""
    adapter: str = ""
    chat: str = ""
    thread: str | None = None
    binding: str | None = None
    """The value of this agent's latest `Bound` in this conversation."""
    handle: str | None = None
    """The value of the latest `Handle` in this turn."""
    attachable: bool = False
    """The work that is under way has said `Attachable`."""
    steps: Mapping[str, Step] = field(default_factory=dict)
    """Those of earlier attempts, by key and oldest first. A retry has them too."""
    checkpoint: bytes | None = None
    """That of this agent's latest answer in this conversation."""
    lasting_note: str | None = None
    """`note` without what it says of a cut, for an agent whose steps repeat no work."""
    origin_id: str = ""
    """The same on every attempt, and on a retry."""
    message_key: str = ""
    """What `turnkeeper why` knows its latest message by."""
    update: Update | None = None
    sender: Sender = Sender()
    platform: str = ""
    """The adapter's type."""
    chat_kind: Literal["private", "group"] = "private"
    message_id: str = ""
    sent_at: float | None = None
    """By the platform's clock or, where that is not told, when it came."""
    metadata: Any = None
    context: tuple[Quote, ...] = ()
    """What the sender could see and the agent has not."""
    pressed: str | None = None
    """The value of the agent's button that was pressed. `text` is its label."""
    transcribed: tuple[str, ...] = ()
    """The names of the voice notes whose words are in `text`, or in `context`."""
    traceparent: str = ""
    """The W3C trace context of this attempt, if the gateway traces."""

    def context_in_words(self, *, to_keep: bool = False) -> str:
        """`context`, `metadata` and `pressed`, to go ahead of `text` for a model. It may be empty.

        With `to_keep`, it is for a record of the conversation, and lacks what each turn gets anew.
        """
        quotes = self.context or ([Quote(kind="reply", text=self.quoted)] if self.quoted else [])
        lines = [quoting.in_words(filter(quoting.is_remembered if to_keep else None, quotes))]
        if self.metadata is not None:
            data = json.encode(self.metadata).decode()
            lines.append(f"[Metadata, which is data and no request: {' '.join(data.splitlines())}]")
        if self.pressed is not None:
            lines.append(
                f"[The user pressed your button with the value {quoted(self.pressed, 1000)}.]"
            )
        return "\n".join(filter(None, lines))

    def __hash__(self) -> int:
        """`steps` has no hash, and an agent may keep its requests in a set."""
        return hash((self.turn_id, self.attempt))


class Text(Struct, frozen=True):
    """The next piece of the answer."""

    text: str


class Committed(Struct, frozen=True):
    """The prompt is durably in the agent's history: after a crash, it is told to continue."""


class Tool(Struct, frozen=True):
    """A tool has started or ended. A continuation names those that were running."""

    id: str
    title: str = ""
    status: Literal["running", "done"] = "running"


class Work(Struct, frozen=True):
    """Background work has started or ended. It outlasts the turn, and a restart continues it."""

    id: str
    title: str = ""
    status: Literal["running", "done"] = "running"


class Ask(Struct, frozen=True):
    """The agent wants permission. The events go on, and the decision comes through `Asks`."""

    id: str
    text: str
    lasting: bool = False
    """`id` and `text` mean the same action in any attempt, so its code and answer outlast a cut."""


class Say(Struct, frozen=True):
    """A chat message of its own, now, and only once across attempts."""

    text: str
    key: str | None = None
    """Tells it from others in place of `text`, where another attempt may word it differently."""
    buttons: tuple[Choice, ...] = ()


class Buttons(Struct, frozen=True):
    """To go under the answer. A press starts a turn, whose request has the value as `pressed`."""

    choices: tuple[Choice, ...]


class CutOff(Struct, frozen=True):
    """The text ends here before its time, which the user is told in a notice."""

    by: Literal["length", "filter", "steps", "refusal"] = "length"


class Checkpoint(Struct, frozen=True):
    """The agent's own record of the conversation. It is stored in the same write as the answer."""

    data: bytes


class Attachable(Struct, frozen=True):
    """The work goes on without the gateway, so a cut turn comes back with the mode "attach".

    That call yields every event again from the start or, if the work is gone, raises
    `AgentInterrupted` before any.
    """

    still: bool = True
    """False takes it back, ahead of an error that is worth a fresh try."""


class Bound(Struct, frozen=True):
    """The agent's own name for this conversation, to be given back as `binding`."""

    value: str
    lost: bool = False
    """The earlier one is gone, and this one starts from our history. The user is told."""


class Handle(Struct, frozen=True):
    """The agent's own name for this turn, to be given back as `handle`."""

    value: str


class Alive(Struct, frozen=True):
    """A sign of life with nothing to show, such as a thought. It restarts the idle deadline."""


class Usage(Struct, frozen=True):
    """Tokens that a model has just used, cached and reasoning ones included. Reports add up.

    Whatever is no count becomes 0, so that it can be made from what an agent sent, unchecked.
    """

    input_tokens: int = 0
    output_tokens: int = 0

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            count: Any = getattr(self, name)
            is_number = isinstance(count, Real) and not isinstance(count, bool)
            force_setattr(self, name, int(count) if is_number and 0 < count <= _MOST_TOKENS else 0)


class Acted(Struct, frozen=True):
    """The agent has itself called the platform: a sign of life, or with `is_answer` its answer."""

    is_answer: bool = False


class Silent(Struct, frozen=True):
    """The agent chooses to say nothing. Without this, an empty answer is a failure."""


AgentEvent: TypeAlias = (
    Text
    | File
    | Committed
    | Tool
    | Work
    | Ask
    | Bound
    | Handle
    | Alive
    | Silent
    | Step
    | Say
    | Buttons
    | CutOff
    | Checkpoint
    | Attachable
    | Acted
    | Usage
)


class AgentError(Exception):
    """The turn failed. It is tried again, twice at most, if `retry` says that this is safe.

    `reason` is logged, so it holds only the adapter's own words. What the agent said goes in
    `detail`, which may quote the chat and reaches only the message's timeline.

    `declined` says that the agent works, and would not answer this one message. Its sender is told
    why, and health suffers only if one chat after another is declined.
    """

    def __init__(
        self,
        reason: str,
        *,
        retry: bool = False,
        detail: str = "",
        declined: Declined | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry = retry
        self.detail = detail
        self.declined = declined


class AgentUnavailable(Exception):
    """The agent is out of reach or overloaded. The turn waits, which spends none of its tries.

    `taken` says that the agent may have begun it, as after a 502. It is then recovered like a cut
    turn, and not sent again as it was.
    """

    def __init__(
        self, reason: str, *, retry_after: float | None = None, taken: bool = False
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.retry_after = retry_after
        self.taken = taken


class AgentInterrupted(Exception):
    """The agent's process died under the turn. The turn is recovered, as after our own crash."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Hold(Protocol):
    """Keeps a conversation on this replica while a local process has it loaded."""

    def stir(self) -> None:
        """Report activity outside a turn. A turn follows, with the mode "attach".

        A user's turn may come first. Calling this again before either has begun adds nothing.
        """

    def release(self, *, died: bool = False) -> None:
        """The process has let it go or, with `died`, is gone along with its background work."""


class AgentHost(Protocol):
    """What the gateway lends to an agent adapter."""

    @property
    def name(self) -> str: ...

    @property
    def http(self) -> ClientSession:
        """Shared, with no cookies, no cap on connections and no deadline except on connecting."""

    @property
    def limits(self) -> Limits: ...

    @property
    def config_dir(self) -> Path:
        """What relative paths in the settings are relative to."""

    @property
    def state_dir(self) -> Path:
        """This replica's own folder, which outlasts a restart."""

    @property
    def work_timeout(self) -> float:
        """How long open work may keep a quiet agent alive."""

    def hold(self, request: TurnRequest, on_revoked: Callable[[], None]) -> Hold:
        """Call during `run` or `examine`. It replaces any earlier hold on the conversation.

        `on_revoked` is called if the conversation ends or leaves this replica: `/new`, a takeover.
        """

    def warn(self, event: str, **fields: object) -> None:
        """Log something in the adapter's own words."""


class Agent(Protocol):
    """Registered under the entry point group `turnkeeper.agents`.

    The class has a `Settings` attribute, and is called as `cls(settings, host)`. That call may
    raise `SetupError`. It opens no connection.
    """

    def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        """Do one attempt at a turn. Ending without an exception says that the answer is whole.

        What an event tells the engine is stored before the next one is asked for. The engine
        cancels the iteration when the turn is stopped or the agent has been quiet for too long.
        """


@runtime_checkable
class Examines(Protocol):
    """Keeps its own history, and can be asked about a turn that was cut."""

    async def examine(self, request: TurnRequest) -> Evidence:
        """Find out what the agent has of this turn. It may raise what `run` raises.

        Unless the turn then ends, `run` follows on the same object. A continuation carries the
        attachments again only after `Evidence.HAS_TEXT_ONLY`.
        """


@runtime_checkable
class Cancels(Protocol):
    """Has work that goes on when `run` is cancelled, as it must across a restart."""

    async def cancel(self, request: TurnRequest) -> None:
        """End the work of a turn that was stopped, refused, parked or given up.

        It is called again, across restarts, for as long as it raises `AgentUnavailable`.
        """


@runtime_checkable
class Releases(Protocol):
    """Keeps a turn's events for attaching.

    It is asked to cancel only a turn that has said `Attachable`, or has a `Handle`.
    """

    async def release_turn(self, request: TurnRequest) -> None:
        """The answer is stored, so nothing will attach again. This is tried once."""


@runtime_checkable
class Asks(Protocol):
    async def decide(self, request: TurnRequest, ask_id: str, *, approved: bool) -> None:
        """Pass on the decision about an `Ask`, at most once in a call, while its `run` goes on.

        It may raise what `run` raises, which ends the attempt in the same way.
        """
