"""Turnkeeper: a gateway between chat platforms and any agent that survives being killed."""

from typing import TYPE_CHECKING

from turnkeeper.config import Config, ConfigError
from turnkeeper.core.arrivals import Arrival, Bounced, Deleted, Edited, Inbound, Unreadable
from turnkeeper.core.events import Evidence
from turnkeeper.core.policy import Pace, Traits
from turnkeeper.core.record.files import File, RemoteFile
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Command, Refusal
from turnkeeper.core.record.quotes import Cited, Quote
from turnkeeper.core.record.replies import Button, Choice
from turnkeeper.core.record.session import HistoryEntry
from turnkeeper.core.record.steps import Step
from turnkeeper.core.record.timeline import Outcome
from turnkeeper.core.text.prompts import Prompt, is_blank
from turnkeeper.ports.agent import (
    Agent,
    AgentError,
    AgentEvent,
    AgentHost,
    AgentInterrupted,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Ask,
    Asks,
    Attachable,
    Bound,
    Buttons,
    Cancels,
    Checkpoint,
    Committed,
    CutOff,
    Examines,
    Handle,
    Hold,
    Releases,
    Say,
    Sender,
    Silent,
    Text,
    Tool,
    TurnRequest,
    Usage,
    Work,
)
from turnkeeper.ports.bot import BotCall, BotReply, BotRequest, Front, Fronts, Upload
from turnkeeper.ports.chat import (
    AdapterSettings,
    ChatAdapter,
    ChatClosed,
    ChatHost,
    ClearsTyping,
    Downloads,
    Drafts,
    Edits,
    Listens,
    LooksUp,
    Outgoing,
    PlatformError,
    Reacts,
    ReadsThreads,
    Receipt,
    Rejected,
    Serves,
    Settled,
    ShowsTyping,
    Status,
    TryLater,
    Unconfirmed,
)
from turnkeeper.ports.lifecycle import Checks, HasLifecycle
from turnkeeper.ports.settings import (
    BaseUrl,
    Duration,
    Id,
    Ids,
    Limits,
    Secret,
    SetupError,
    Size,
    Url,
)
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import (
    NOT_CONNECTED,
    TRANSPORT_ERRORS,
    BadInput,
    has_bearer,
    json_response,
    parse_json,
    parse_request,
    read_body,
    refusal_error,
    retry_after,
    well_formed,
)
from turnkeeper.steps.attempt import MaybeDone, Steps, current_steps, idempotency_key, report_usage
from turnkeeper.steps.durable import durable

if TYPE_CHECKING:
    from turnkeeper.app import Gateway, StartError


def __getattr__(name: str) -> object:
    """A bot that imports `serve` gets nothing of the engine."""
    if name not in ("Gateway", "StartError"):
        raise AttributeError(f"module 'turnkeeper' has no attribute {name!r}")
    from turnkeeper import app

    return getattr(app, name)


__all__ = [  # noqa: RUF022 - grouped by who needs them
    # To run the gateway inside a program: docs/embedding.md
    "Config", "ConfigError", "Gateway", "StartError",
    # To write an agent as a Python function: docs/agents/python.md
    "TurnRequest", "HistoryEntry", "File", "Sender", "Quote",
    "Text", "Committed", "Tool", "Work", "Ask", "Alive", "Silent", "Buttons", "Choice",
    "AgentError", "AgentUnavailable", "Usage", "report_usage",
    # To keep a crash from repeating work: docs/steps.md
    "durable", "MaybeDone", "Say", "idempotency_key",
    # To write a type of agent: docs/writing-an-agent.md
    "Agent", "AgentSettings", "AgentHost", "AgentEvent", "AgentInterrupted",
    "Examines", "Evidence", "Cancels", "Asks", "Bound", "Handle", "Hold", "Prompt", "is_blank",
    "Attachable", "Releases", "Step", "Steps", "current_steps", "Checkpoint", "CutOff",
    # To write a chat adapter: docs/writing-an-adapter.md
    "ChatAdapter", "AdapterSettings", "ChatHost", "Traits",
    "Listens", "Serves", "Downloads", "ShowsTyping", "Edits", "LooksUp",
    "ClearsTyping", "Drafts", "Reacts", "ReadsThreads", "Pace", "Arrival",
    "Inbound", "Cited", "Edited", "Deleted", "Unreadable", "Bounced", "RemoteFile", "Command",
    "Receipt", "Status", "Refusal", "Settled", "Outcome", "Outgoing", "Route", "Button",
    "PlatformError", "TryLater", "Unconfirmed", "Rejected", "ChatClosed", "StoreUnavailable",
    # To put a chat adapter in front of existing bots: docs/writing-an-adapter.md
    "Fronts", "Front", "BotRequest", "BotCall", "BotReply", "Upload",
    # For the settings, lifecycle and HTTP of either: docs/writing-an-adapter.md
    "Secret", "Url", "BaseUrl", "Duration", "Size", "Id", "Ids", "Limits", "SetupError",
    "Checks", "HasLifecycle",
    "BadInput", "refusal_error", "read_body", "parse_json", "parse_request", "well_formed",
    "has_bearer", "json_response", "NOT_CONNECTED", "TRANSPORT_ERRORS", "retry_after",
]  # fmt: skip
