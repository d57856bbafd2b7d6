"""The Web API as a bot calls it, and Slack's webhook as a bot expects it."""

import hmac
import json
import re
from collections.abc import Mapping
from hashlib import sha256
from time import time
from typing import Any
from urllib.parse import urlencode

from turnkeeper import AgentError, BotCall, BotReply, BotRequest, Rejected, retry_after
from turnkeeper_adapters.chat.slack.errors import NotGranted, Refused, classify
from turnkeeper_adapters.chat.slack.front import methods
from turnkeeper_adapters.chat.slack.front.responses import Responses
from turnkeeper_adapters.chat.slack.front.updates import (
    is_interaction,
    needs_ack,
    needs_response,
    unpacked,
)
from turnkeeper_adapters.kit import Json, Response, same_secret, string

_METHOD = re.compile(r"[A-Za-z0-9]{1,40}(\.[A-Za-z0-9_]{1,40}){1,6}")
_NO_SOCKET = (
    "Turnkeeper receives for this app, so it must open no socket: start it with"
    " turnkeeper.bots.bolt.serve in place of SocketModeHandler, or have it take HTTP requests"
)
_BOLT_IGNORES = "unhandled request"
# Each may come for one call every time, so that waiting would never end.
_THE_CALLS_OWN = {"not_allowed_token_type", "internal_error", "fatal_error"}


class SlackFront:
    def __init__(self, token: str, base_url: str, responses: Responses) -> None:
        self.token = token
        self._base_url = base_url
        self._responses = responses

    def admits(self, path: str, headers: Mapping[str, str]) -> bool:
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and same_secret(token.strip(), self.token)

    def read_call(self, request: BotRequest) -> BotCall | BotReply:
        name, params = request.path, dict(request.params)
        if not _METHOD.fullmatch(name):
            return self.error(404, "the path is not the name of a Web API method")
        if (method := name.lower()) in methods.RECEIVING:
            return self.error(409, _NO_SOCKET)
        if params.get("token") and not same_secret(string(params, "token"), self.token):
            return self.error(403, "the token among the parameters is not the bot's")
        return BotCall(
            name=name,
            url=f"{self._base_url}/{name}",
            effect=methods.effect(method),
            identity=methods.identity(method, params),
            chat=string(params, "channel") or string(params, "channel_id") or None,
            shows=method in methods.SHOWING,
            summary=string(params, "text") or string(params, "markdown_text"),
        )

    def judge(self, call: BotCall, reply: BotReply) -> None:
        """Unlike our own sends, a bot's call does not wait for a scope: it may well do without."""
        headers = {name.title(): value for name, value in reply.headers.items()}
        if reply.status == 429 or reply.status >= 500:
            raise Response("Slack", reply.status, headers, reply.body).failure()
        body = _object_in(reply)
        if body.get("ok") is False:
            if (code := string(body, "error")) in _THE_CALLS_OWN:
                raise Refused(call.name, code)
            error = classify(call.name, body, "bot_token", retry_after(headers))
            raise Rejected(error.reason) if isinstance(error, NotGranted) else error
        if reply.status >= 300:
            raise Rejected(f"Slack refused {call.name} ({reply.status})")

    def as_repeat(self, call: BotCall, reply: BotReply) -> BotReply | None:
        is_done = string(_object_in(reply), "error") in methods.DONE_ALREADY
        return BotReply(200, b'{"ok":true}') if is_done else None

    def error(self, status: int, words: str) -> BotReply:
        if status == 401:  # As for apps.connections.open, which bears the app-level token.
            words = f"{words}. {_NO_SOCKET}"
        return BotReply(status, json.dumps({"ok": False, "error": words}).encode())

    def webhook(self, update: str, secret: str) -> tuple[Mapping[str, str], bytes]:
        content_type, body = _encoded(unpacked(update)[1])
        now = str(int(time()))
        signature = hmac.new(secret.encode(), f"v0:{now}:".encode() + body, sha256).hexdigest()
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature}"}
        return {"Content-Type": content_type, **headers}, body

    async def take_response(
        self, update: str, response: BotReply, params: Mapping[str, Any]
    ) -> BotCall | None:
        (update_id, payload), words = unpacked(update), _object_in(response)
        if response.status == 404:
            if words.get("error") != _BOLT_IGNORES:
                return None
            if needs_ack(payload):
                raise AgentError("no listener of the bot's acknowledged it")
            return BotCall(name=_BOLT_IGNORES, url="")
        is_json = "json" in response.headers.get("Content-Type", "")
        if not (words or is_json) and (text := response.body.decode(errors="replace").strip()):
            words = {"text": text}
        await self._responses.give(update_id, payload, words)
        if not (words and needs_response(payload)):
            return None
        summary = string(words, "text") or string(words, "response_action")
        return BotCall(name="ack", url="", effect="creates", shows=True, summary=summary)


def _object_in(reply: BotReply) -> Json:
    value = Response("Slack", reply.status, reply.headers, reply.body).json()
    return value if isinstance(value, dict) else {}


def _encoded(payload: Json) -> tuple[str, bytes]:
    if not is_interaction(payload):
        return "application/json", json.dumps(payload).encode()
    fields = payload if "command" in payload else {"payload": payload}
    form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}
    return "application/x-www-form-urlencoded", urlencode(form, errors="replace").encode()
