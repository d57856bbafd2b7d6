"""The first home of the kit's REST calls and field readers, for third parties' adapters."""

from turnkeeper_adapters.kit import (
    CALL_DEADLINE,
    MB,
    TRANSFER_DEADLINE,
    Json,
    Response,
    Rest,
    TooLarge,
    child,
    children,
    field,
    needing_the_store,
    number,
    string,
    too_large,
    utf16_length,
    utf16_prefix,
)

__all__ = [
    "CALL_DEADLINE",
    "MB",
    "TRANSFER_DEADLINE",
    "Json",
    "Response",
    "Rest",
    "TooLarge",
    "child",
    "children",
    "field",
    "needing_the_store",
    "number",
    "string",
    "too_large",
    "utf16_length",
    "utf16_prefix",
]
