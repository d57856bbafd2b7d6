"""What an exception from a framework means for its turn.

Models' SDKs are told by their shape, so that none has to be installed: OpenAI's, Anthropic's, those
that are generated like them, and the errors that Pydantic AI wraps them in.
"""

from collections.abc import Iterator

from turnkeeper import AgentError, AgentInterrupted, AgentUnavailable, retry_after
from turnkeeper_adapters.agents.failures import Misfit, refused
from turnkeeper_adapters.agents.python.exits import crashed
from turnkeeper_adapters.agents.refusals import as_detail, read_refusal

Failure = AgentError | AgentUnavailable | AgentInterrupted

_OF_A_MODEL = {"APIError", "ModelAPIError"}
_OF_A_CONNECTION = {"APIConnectionError", "ModelConnectionError"}
_NOT_CONNECTED = {"ConnectError", "ConnectTimeout"}
_OF_A_FILTER = {
    "ContentFilterError",
    "ModelRefusalError",
    "InputGuardrailTripwireTriggered",
    "OutputGuardrailTripwireTriggered",
}
_DEEPEST_CAUSE = 20


def as_failure(error: BaseException) -> Failure:
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, Failure):
            return cause
    kinds = {name for cause in causes for name in _kinds(cause)}
    if filters := kinds & _OF_A_FILTER:
        reason = f"the agent raised {min(filters)}"
        return AgentError(reason, detail=as_detail(str(error)), declined="filtered")
    for cause in causes:
        if _kinds(cause) & _OF_A_MODEL and hasattr(cause, "body"):
            return _model_failure(cause, kinds)
    return crashed(causes[0])


def _model_failure(error: BaseException, kinds: set[str]) -> AgentError | AgentUnavailable:
    if kinds & _NOT_CONNECTED:
        return AgentUnavailable("no connection to the model")
    if kinds & _OF_A_CONNECTION:
        return AgentError("the connection to the model broke", retry=True)
    said = read_refusal(getattr(error, "body", None) or str(error))
    said = said._replace(status=(status := getattr(error, "status_code", None) or said.status))
    reason = f"the model answered HTTP {status}" if status else "the model answered with an error"
    reason += f" ({said.codes[0]})" if said.codes else ""
    headers = getattr(getattr(error, "response", None), "headers", {})
    wait = getattr(error, "retry_after", None) or retry_after(headers)
    if status == 401:  # The table's advice is about settings that a framework's agent lacks.
        return AgentError(f"{reason}: check its API key", detail=said.message)
    if status in (400, 422) and said.meaning is None:  # It may be about a file, in unknown words.
        return Misfit(reason, detail=said.message)
    # Whatever was done before this call is in the steps, so the turn can be sent again as it was.
    return refused(said, reason, retry=status in (0, 408) or status >= 500, taken=False, wait=wait)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_DEEPEST_CAUSE):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error:
            yield error
            error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}
