"""Trying the settings against the server, in ways that run no model and so cost nothing."""

from collections.abc import Iterable
from difflib import get_close_matches
from urllib.parse import SplitResult

import msgspec
from aiohttp import ClientResponse

from turnkeeper import AgentError, Limits, parse_json, read_body
from turnkeeper_adapters.agents.endpoint import Endpoint
from turnkeeper_adapters.agents.failures import deadline, raise_for_status

_CHECK_URL = "check `base_url`, which usually ends in /v1"
_MOST_NAMED = 5


def is_azure(base: SplitResult, headers: Iterable[str]) -> bool:
    return (
        (base.hostname or "").endswith(".azure.com")
        or "/openai/deployments/" in base.path
        or "api-key" in map(str.lower, headers)
    )


async def knock(completions: Endpoint, model: str) -> None:
    """Ask for a completion of no messages. Only a caller who got that far is told of their lack."""
    body = msgspec.json.encode({"model": model})
    async with deadline("an empty request"), completions.post(body) as response:
        if response.status == 404:
            raise AgentError("the agent answered HTTP 404: check `base_url` and `model`")
        if response.status not in (400, 422):
            await raise_for_status(response)


async def judge_models(response: ClientResponse, model: str, limits: Limits, *, exact: bool) -> str:
    """`exact` is for a server that has shown that it does not answer to just any name."""
    if response.status in (401, 403):
        raise AgentError(
            f"the agent answered HTTP {response.status}: check `api_key` and `headers`"
        )
    if response.status in (404, 405):
        raise AgentError(f"the agent answered HTTP {response.status} to GET /models: {_CHECK_URL}")
    await raise_for_status(response)
    listed = _model_ids(parse_json(await read_body(response, limits.body), limits.json_depth))
    # Ollama adds a tag, and Gemini a prefix, that a request may leave out.
    if {model, f"{model}:latest", f"models/{model}"}.intersection(listed):
        return f"the server lists the model {model!r}"
    if not listed:
        raise AgentError(f"the server lists no model: load {model!r} there")
    if len(listed) == 1 and not exact:  # llama.cpp serves its one model under any name.
        return f"the server lists only {listed[0]!r}, not {model!r}: set `model` if turns fail"
    nearest = ", ".join(map(repr, get_close_matches(model, listed, _MOST_NAMED, cutoff=0)))
    raise AgentError(f"the server does not list {model!r}: set `model` to one like {nearest}")


def _model_ids(body: object) -> list[str]:
    match body:
        case {"data": list(models)} | list(models):
            return [str(model.get("id")) for model in models if isinstance(model, dict)]
        case {"data": None}:
            return []
        case _:
            raise AgentError(f"the answer to GET /models is not a list of models: {_CHECK_URL}")
