"""What follows each failure of a call: wait, try again, or give up."""

from asyncio import timeout
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import ClientResponse

from turnkeeper import (
    NOT_CONNECTED,
    TRANSPORT_ERRORS,
    AgentError,
    AgentUnavailable,
    BadInput,
    parse_json,
    retry_after,
)
from turnkeeper_adapters.agents.refusals import Meaning, Said, as_detail, read_refusal

_ERROR_BODY_DEPTH = 32
_ERROR_BODY_BYTES = 64 * 1024
_ERROR_BODY_DEADLINE = 5
_CALL_DEADLINE = 30


class Misfit(AgentError):
    """A refusal that a lighter request may not meet. `meaning` is None if that is only a guess."""

    meaning: Meaning | None = None


def unusable(cause: str) -> AgentError:
    """Output that is malformed or too large. Asking again would only bring the same."""
    return AgentError(f"the agent's answer cannot be used: {cause}")


def cut_short() -> AgentError:
    return AgentError("the agent's stream ended before its answer did", retry=True)


def after_start(error: AgentUnavailable) -> AgentError:
    """The agent has taken the turn, so the next attempt must say that it may be partly done."""
    return AgentError(error.reason, retry=True)


def transport_failure(error: Exception) -> AgentError | AgentUnavailable:
    kind = type(error).__name__  # Its text may hold the URL, and a URL may hold a token.
    if isinstance(error, NOT_CONNECTED):
        return AgentUnavailable(f"no connection to the agent ({kind})")
    return AgentError(f"the connection to the agent broke ({kind})", retry=True)


def refused(
    said: Said, reason: str, *, retry: bool, taken: bool = True, wait: float | None = None
) -> AgentError | AgentUnavailable:
    """What follows a refusal. `retry` is for one whose meaning is not known."""
    detail = said.message
    match meaning := said.meaning:
        case Meaning.OVERLOADED:
            return AgentUnavailable(reason, retry_after=wait, taken=taken)
        case Meaning.TOO_LARGE:
            reason = f"{reason}: the request does not fit"
            misfit = Misfit(reason, detail=detail, declined="too_large")
        case Meaning.UNREADABLE_FILE:
            misfit = Misfit(reason, retry=retry, detail=detail)
        case Meaning.FILTERED:
            reason = f"{reason}: a content filter blocked it"
            return AgentError(reason, detail=detail, declined="filtered")
        case Meaning.OUT_OF_TOKENS:
            reason = f"{reason}: it reached its limit of tokens"
            return AgentError(reason, detail=detail, declined="out_of_tokens")
        case Meaning.NO_QUOTA:
            return AgentError(f"{reason}: the account needs more credit or quota", detail=detail)
        case Meaning.BAD_SETTING:
            fix = ": check `api_key` and `headers`" if said.status == 401 else ""
            return AgentError(reason + fix, detail=detail)
        case None:
            return AgentError(reason, retry=retry, detail=detail)
    misfit.meaning = meaning
    return misfit


def bounded(failure: AgentError | AgentUnavailable) -> AgentError:
    """For a refusal after output. Output renews a turn's age, so waiting might never end."""
    if isinstance(failure, AgentUnavailable):
        return after_start(failure)
    return AgentError(
        failure.reason, retry=failure.retry, detail=failure.detail, declined=failure.declined
    )


async def read_said(response: ClientResponse) -> Said:
    body = await _read_error_body(response)
    try:
        said = read_refusal(parse_json(body, _ERROR_BODY_DEPTH))
    except BadInput:
        said = Said(as_detail(body))
    return said._replace(status=response.status)


def status_failure(
    response: ClientResponse, said: Said, about: str = ""
) -> AgentError | AgentUnavailable:
    """The failure that a status other than 2xx stands for."""
    status, about = response.status, about or next(iter(said.codes), "")
    reason = f"the agent answered HTTP {status}" + (f" ({about})" if about else "")
    if status < 400:
        return AgentError(
            f"{reason}, a redirect, which is not followed: configure the URL that it leads to",
            detail=as_detail(response.headers.get("Location", "")),
        )
    return refused(
        said,
        reason,
        retry=status == 408 or status >= 500,
        taken=status not in (429, 503, 529),
        wait=retry_after(response.headers),
    )


async def raise_for_status(response: ClientResponse, about: str = "") -> None:
    if response.status >= 300:
        raise _unless_begun(response, status_failure(response, await read_said(response), about))


def _unless_begun(
    response: ClientResponse, failure: AgentError | AgentUnavailable
) -> AgentError | AgentUnavailable:
    """After a 5xx the work may have begun, so only the engine may send it again."""
    return bounded(failure) if response.status >= 500 and isinstance(failure, Misfit) else failure


@asynccontextmanager
async def deadline(call: str) -> AsyncIterator[None]:
    """For a call that does no work of the model's, and so should answer at once."""
    try:
        async with timeout(_CALL_DEADLINE):
            yield
    except TimeoutError:
        reason = f"the agent did not answer {call} within {_CALL_DEADLINE} s"
        raise AgentError(reason, retry=True) from None


async def _read_error_body(response: ClientResponse) -> bytes:
    """As much of it as comes soon. A huge, stalled or cut body must not hide the status."""
    body = b""
    with suppress(*TRANSPORT_ERRORS):
        async with timeout(_ERROR_BODY_DEADLINE):
            while chunk := await response.content.read(_ERROR_BODY_BYTES - len(body)):
                body += chunk
    return body
