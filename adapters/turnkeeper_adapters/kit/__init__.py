"""What chat adapters are built from. docs/writing-an-adapter.md explains each name."""

from turnkeeper_adapters.kit.catch_up import CatchUp, Page, Sweep
from turnkeeper_adapters.kit.commands import starts_with_command
from turnkeeper_adapters.kit.fields import (
    Json,
    child,
    children,
    field,
    iso_moment,
    lenient_json,
    moment,
    number,
    string,
    utf16_length,
    utf16_prefix,
)
from turnkeeper_adapters.kit.oauth import AccessTokens
from turnkeeper_adapters.kit.polling import IDLE_CYCLE, poll, poll_deadline
from turnkeeper_adapters.kit.rest import (
    CALL_DEADLINE,
    MB,
    TRANSFER_DEADLINE,
    Response,
    Rest,
    TooLarge,
    needing_the_store,
    too_large,
)
from turnkeeper_adapters.kit.sockets import (
    Interrupted,
    Socket,
    Unreachable,
    open_socket,
    stay_connected,
)
from turnkeeper_adapters.kit.webhooks import (
    SigningKeys,
    in_thread_if_large,
    read_signed,
    same_secret,
)

__all__ = [
    "CALL_DEADLINE",
    "IDLE_CYCLE",
    "MB",
    "TRANSFER_DEADLINE",
    "AccessTokens",
    "CatchUp",
    "Interrupted",
    "Json",
    "Page",
    "Response",
    "Rest",
    "SigningKeys",
    "Socket",
    "Sweep",
    "TooLarge",
    "Unreachable",
    "child",
    "children",
    "field",
    "in_thread_if_large",
    "iso_moment",
    "lenient_json",
    "moment",
    "needing_the_store",
    "number",
    "open_socket",
    "poll",
    "poll_deadline",
    "read_signed",
    "same_secret",
    "starts_with_command",
    "stay_connected",
    "string",
    "too_large",
    "utf16_length",
    "utf16_prefix",
]
