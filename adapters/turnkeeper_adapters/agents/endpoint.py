"""The URL that an agent is called at, with its credentials."""

import re
from asyncio import timeout
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from copy import copy
from typing import Annotated, Self
from urllib.parse import urlsplit

from aiohttp import ClientResponse
from pydantic import AfterValidator, BeforeValidator, SecretStr

from turnkeeper import TRANSPORT_ERRORS, AgentHost, BadInput, Secret, SetupError, current_steps
from turnkeeper_adapters.agents.failures import (
    deadline,
    raise_for_status,
    transport_failure,
    unusable,
)
from turnkeeper_adapters.agents.sse import EVENT_STREAM
from turnkeeper_adapters.posting import PostTarget

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LINGER = 0.1


def _none_if_empty(value: object) -> object:
    return None if isinstance(value, str) and not value.strip() else value


def _check_names(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise ValueError('write each name like "X-Api-Key", with no space or colon')
    return headers


ApiKey = Annotated[Secret | None, BeforeValidator(_none_if_empty)]
"""An empty key means none, so that one config serves a local server and a hosted one."""
Headers = Annotated[dict[str, Secret], AfterValidator(_check_names)]


class Endpoint:
    def __init__(
        self,
        host: AgentHost,
        url: str,
        api_key: SecretStr | None,
        headers: Mapping[str, SecretStr] | None = None,
        *,
        keep_alive: bool = True,
    ) -> None:
        self._http, self._url = host.http, url
        self._target = PostTarget(host.http, url)
        self._headers = {
            "content-type": "application/json",
            "accept": f"application/json, {EVENT_STREAM}",
            **{name.lower(): value.get_secret_value() for name, value in (headers or {}).items()},
        }
        if not keep_alive:
            self._headers["connection"] = "close"
        logins = [
            api_key is not None,
            "authorization" in self._headers,
            "@" in urlsplit(url).netloc,
        ]
        if sum(logins) > 1:
            raise SetupError(
                "headers" if api_key is None else "api_key",
                "keep only one of api_key, an Authorization header, and a login in the URL",
            )
        if api_key is not None:
            self._headers["authorization"] = f"Bearer {api_key.get_secret_value()}"

    def at(self, url: str) -> Self:
        """Another URL of the same origin, with the same credentials."""
        other = copy(self)
        other._url, other._target = url, PostTarget(self._http, url)
        return other

    def post(self, body: bytes) -> AbstractAsyncContextManager[ClientResponse]:
        """POST JSON. What goes wrong in sending, or in reading within the block, is classified.

        Leaving the block with an exception hangs up, which tells the agent to stop.
        """
        return self._classified(self._target.post(body, self._headers | _trace_context()))

    def request(self, method: str) -> AbstractAsyncContextManager[ClientResponse]:
        """Like `post`, with no body."""
        return self._classified(
            self._http.request(method, self._url, headers=self._headers, allow_redirects=False)
        )

    async def try_options(self, latest_status: int) -> str:
        """OPTIONS starts no turn. Frameworks differ in how they refuse it, so most answers do.

        One that is also the answer to the latest turn is about the URL, and not about OPTIONS.
        """
        async with deadline("OPTIONS"), self.request("OPTIONS") as response:
            if response.status in (401, 502, 503, 504, 529, latest_status):
                await raise_for_status(response)
            return f"connected, without starting a turn (HTTP {response.status} to OPTIONS)"

    @asynccontextmanager
    async def _classified(self, sent: Awaitable[ClientResponse]) -> AsyncIterator[ClientResponse]:
        try:
            async with await sent as response:
                yield response
                if not response.content.is_eof():
                    await _linger(response)
        except TRANSPORT_ERRORS as error:
            raise transport_failure(error) from None
        except BadInput as error:
            raise unusable(error.reason) from None


def _trace_context() -> dict[str, str]:
    steps = current_steps()
    return {"traceparent": steps.traceparent} if steps and steps.traceparent else {}


async def _linger(response: ClientResponse) -> None:
    """A stream ends just after its last event. Waiting for that keeps the connection reusable."""
    with suppress(*TRANSPORT_ERRORS):
        async with timeout(_LINGER):
            while await response.content.readany():
                pass
