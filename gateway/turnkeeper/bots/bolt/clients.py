"""Sending slack-sdk's calls through the gateway.

Bolt makes a client for each request, and an app often has more of its own. So this is done on their
classes, to every call that bears the bot's token. A call with another token goes straight to Slack.
"""

import asyncio
import json
import time
from concurrent.futures import Executor
from copy import copy
from functools import partial
from hashlib import sha256
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import aiohttp
from slack_sdk import WebClient, WebhookClient
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.webhook import WebhookResponse
from slack_sdk.webhook.async_client import AsyncWebhookClient

from turnkeeper.bots import protocol
from turnkeeper.bots.bolt.work import WORK, Work, in_thread
from turnkeeper.bots.runs import BROKEN, Call

_SEND = WebClient._perform_urllib_http_request_internal
_SEND_ASYNC = AsyncWebClient._request
_RESPOND = WebhookClient.send_dict
_RESPOND_ASYNC = AsyncWebhookClient.send_dict
_STEP_DEADLINE = 30
_RESPONSE_URL_LASTS = 30 * 60
_NOT_NOW = (429, 502, 503, 504)
_LONGEST_PAUSE = 5


class Gateway:
    def __init__(self, url: str, token: str, threads: Executor) -> None:
        self._url = url.rstrip("/")
        self._bearer = f"Bearer {token}"
        self._threads = threads
        # An app's proxy is for reaching Slack.
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler())

    def divert_clients(self) -> None:
        for owner, name, method in (
            (WebClient, "_perform_urllib_http_request_internal", self._send),
            (AsyncWebClient, "_request", self._send_async),
            (WebhookClient, "send_dict", self._respond),
            (AsyncWebhookClient, "send_dict", self._respond_async),
        ):
            setattr(owner, name, _with_client(method))

    def _at_gateway(self, url: str) -> str:
        path, mark, query = url.partition("?")
        return f"{self._url}/{path.rpartition('/')[2]}{mark}{query}"

    def _send(self, client: WebClient, url: str, request: Request) -> dict[str, Any]:
        if request.get_header("Authorization") != self._bearer:
            return _SEND(client, url, request)
        return self._post(self._at_gateway(url), request.data, {**request.headers}, client.timeout)

    def _post(self, url: str, data: Any, headers: dict[str, str], timeout: float) -> dict[str, Any]:
        """As urllib does, it raises `HTTPError` for a status that is not a success."""
        call = Call()
        while True:
            _stop_if_cut()
            request = Request(url, data, {**headers, **call.headers()}, method="POST")
            try:
                with self._opener.open(request, timeout=call.patience(timeout)) as response:
                    body, back = response.read(), response.headers
                if (pause := call.pause_after(response.status, back)) is None:
                    is_text = back.get_content_type() != "application/gzip"
                    body = body.decode() if is_text else body
                    return {"status": response.status, "headers": back, "body": body}
            except HTTPError as error:
                if (pause := call.pause_after(error.code, dict(error.headers))) is None:
                    raise
                error.close()
            except (OSError, HTTPException) as error:
                was_sent = not isinstance(error, URLError)
                if (pause := call.pause_after_error(was_sent=was_sent)) is None:
                    raise
            time.sleep(pause)

    async def _send_async(
        self, client: AsyncWebClient, *, http_verb: str, api_url: str, req_args: dict[str, Any]
    ) -> dict[str, Any]:
        if req_args["headers"].get("Authorization") != self._bearer:
            return await _SEND_ASYNC(
                client, http_verb=http_verb, api_url=api_url, req_args=req_args
            )
        call, direct = Call(), copy(client)
        direct.session = None  # It may have a proxy.
        direct.timeout = int(call.patience(client.timeout) or 0)
        send = partial(_SEND_ASYNC, direct, http_verb=http_verb, api_url=self._at_gateway(api_url))
        while True:
            headers = {**req_args["headers"], **call.headers()}
            try:
                reply = await send(
                    req_args={**req_args, "headers": headers, "proxy": None, "ssl": True}
                )
                if (pause := call.pause_after(reply["status_code"], reply["headers"])) is None:
                    return reply
            except BROKEN as error:
                was_sent = not isinstance(error, aiohttp.ClientConnectorError)
                if (pause := call.pause_after_error(was_sent=was_sent)) is None:
                    raise
            await asyncio.sleep(pause)

    async def _respond_async(
        self, client: AsyncWebhookClient, body: dict[str, Any], headers: Any = None
    ) -> WebhookResponse:
        if not _responding(client.url):
            return await _RESPOND_ASYNC(client, body, headers)
        twin = WebhookClient(client.url, client.timeout, client.ssl, client.proxy)
        return await in_thread(self._threads, partial(self._respond, twin, body, headers))

    def _respond(
        self, client: WebhookClient, body: dict[str, Any], headers: Any = None
    ) -> WebhookResponse:
        """A `response_url` is not under the API root, so it is called from here, as a step."""
        if not (work := _responding(client.url)):
            return _RESPOND(client, body, headers)
        response = WebhookResponse(url=client.url, status_code=200, body="ok", headers={})
        if step := self._begin(work, body):
            response = _patiently(partial(_RESPOND, client, body, headers))
            if response.status_code == 200:
                self._keep(step, "sent")
        failure = "" if (status := response.status_code) == 200 else f"Slack refused it ({status})"
        made = {"summary": str(body.get("text") or ""), "failure": failure}
        self._keep(f"{protocol.MADE}respond", json.dumps(made))
        return response

    def _begin(self, work: Work, body: dict[str, Any]) -> str | None:
        """The name under which to keep that it was sent. None if an earlier run has sent it.

        A step keeps its first value. So each run takes a place of its own, and closes those before.
        """
        digest = sha256(json.dumps(body, sort_keys=True, default=str).encode()).hexdigest()[:12]
        work.responds[digest] += 1
        for place in count():
            name = f"{digest}_{work.responds[digest]}_{place}"
            if self._keep(f"respond_{name}", work.run.id) == work.run.id:
                break
            if self._keep(f"responded_{name}", "cut") == "sent":
                return None
        return f"responded_{name}"

    def _keep(self, name: str, value: str) -> str:
        url, headers = f"{self._url}/{protocol.STEPS}{name}", {"Authorization": self._bearer}
        return str(self._post(url, value.encode(), headers, _STEP_DEADLINE)["body"])


def _with_client(method: Any) -> Any:
    """A bound method would not be given the client that it is called on."""
    return lambda client, *args, **kwargs: method(client, *args, **kwargs)


def _responding(url: str) -> Work | None:
    _stop_if_cut()
    work = WORK.get()
    return work if work and work.response_url == url and work.run.ended_at is None else None


def _stop_if_cut() -> None:
    if (work := WORK.get()) and work.is_cut:
        raise asyncio.CancelledError


def _patiently(send: "partial[WebhookResponse]") -> WebhookResponse:
    deadline, pause = time.monotonic() + _RESPONSE_URL_LASTS, 0.25
    while time.monotonic() < deadline:
        try:
            if (response := send()).status_code not in _NOT_NOW:
                return response
        except URLError:  # It has not left.
            pass
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        _stop_if_cut()
    return send()
