"""What each of the Web API's errors means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeeper import ChatClosed, PlatformError, Rejected, TryLater, Unconfirmed
from turnkeeper_adapters.kit import Json, string

_ERROR_CODE = re.compile(r"[a-z0-9_]{1,60}")
_SCOPES = re.compile(r"[a-z_.:,]{1,200}")

_NOT_NOW = {
    "ratelimited",
    "rate_limited",
    "message_limit_exceeded",
    "org_login_required",
    "team_added_to_org",
}
_PARTLY_DONE = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_CLOSED = {"channel_not_found", "not_in_channel", "is_archived"}
_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
# These are about the app or the workspace, so what was refused passes once that is fixed.
_FIXES = {
    "accesslimited": "have an admin allow this network",
    "deprecated_endpoint": "upgrade Turnkeeper",
    "ekm_access_denied": "ask the admins, who have suspended posting",
    "enterprise_is_restricted": "install the app to a workspace",
    "file_uploads_disabled": "have an admin allow uploads",
    "messages_tab_disabled": "turn on the Messages tab under the app's App Home",
    "method_deprecated": "upgrade Turnkeeper",
    "storage_limit_reached": "delete files, or upgrade the workspace's plan",
    "team_access_not_granted": "add the app to this workspace",
    "two_factor_setup_required": "set up two-factor authentication",
    "unknown_method": "check base_url",
}


class Refused(Rejected):
    """`code` is Slack's name for the error."""

    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method} ({code})")
        self.code = code


class BadToken(TryLater):
    """What was to be sent waits for the operator to fix it."""


class NotGranted(TryLater):
    """The app or the workspace needs the operator. Other methods may still work."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}; {fix}")
        self.cause, self.fix = cause, fix


@contextmanager
def dispensable() -> Iterator[None]:
    """For an upload or a look-up: the chat's replies do not wait for the operator to allow it."""
    try:
        yield
    except NotGranted as error:
        raise Rejected(error.cause, fix=error.fix) from None


def classify(method: str, body: Json, token_key: str, wait: float | None) -> PlatformError:
    if not _ERROR_CODE.fullmatch(code := string(body, "error")):
        code = "unnamed_error"
    if code in _BAD_TOKEN:
        return BadToken(f"Slack refused the token ({code}); check {token_key}")
    if code in _NOT_NOW:
        return TryLater(f"Slack refused {method} for now ({code})", retry_after=wait)
    if code in _PARTLY_DONE:
        return Unconfirmed(f"Slack failed during {method} ({code})", responded=True)
    if code in _CLOSED or code.startswith("restricted_action"):
        return ChatClosed(f"the conversation is closed to the bot ({code})")
    refused = Refused(method, code)
    if code == "missing_scope":
        needed = _SCOPES.fullmatch(string(body, "needed"))
        scopes = needed[0] if needed else "the manifest's scopes"
        return NotGranted(refused.reason, f"give {token_key} {scopes}, and reinstall the app")
    return NotGranted(refused.reason, _FIXES[code]) if code in _FIXES else refused
