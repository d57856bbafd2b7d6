"""The REST API and the CDN. Faults aim at the names in `ROUTES`, or at "socket" and "cdn"."""

import json
import re
from collections import defaultdict
from functools import partial

from aiohttp import web

from tests.fakes.discord.gateway import Gateway
from tests.fakes.discord.world import World
from tests.fakes.platform import FakePlatform, respond

_MESSAGES = "/channels/{channel}/messages"
ROUTES = [
    ("me", "GET", "/users/@me"),
    ("application", "GET", "/applications/@me"),
    ("application", "GET", "/oauth2/applications/@me"),
    ("gateway", "GET", "/gateway/bot"),
    ("channel", "GET", "/channels/{channel}"),
    ("typing", "POST", "/channels/{channel}/typing"),
    ("history", "GET", _MESSAGES),
    ("create", "POST", _MESSAGES),
    ("message", "GET", _MESSAGES + "/{message}"),
    ("edit", "PATCH", _MESSAGES + "/{message}"),
    ("delete", "DELETE", _MESSAGES + "/{message}"),
    ("react", "PUT", _MESSAGES + "/{message}/reactions/{emoji}/@me"),
    ("channels", "GET", "/guilds/{guild}/channels"),
    ("roles", "GET", "/guilds/{guild}/roles"),
    ("threads", "GET", "/guilds/{guild}/threads/active"),
    ("callback", "POST", "/interactions/{press}/{press_token}/callback"),
]
_PINGS = {"everyone": r"@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}


class ApiError(Exception):
    def __init__(self, status, code, message):
        self.response = _json({"message": message, "code": code}, status)


def _json(body, status=200):
    """With no charset in its content type, as Discord sends it."""
    return respond(json.dumps(body).encode(), status, {"Content-Type": "application/json"})


def _require(valid):
    if not valid:
        raise ApiError(400, 50035, "Invalid Form Body")


def _units(text):
    return len(text.encode("utf-16-le")) // 2


class FakeDiscord(FakePlatform):
    token = "MTAx.fake.s3cr3t-t0ken"

    def __init__(self):
        super().__init__()
        self.gateway = Gateway(self)
        self.world = World(self)
        self.revoked = False
        self.may_read_content = True
        self.may_read_history = True
        self.may_react = True
        self.reactions = defaultdict(set)
        """The bot's, by message id."""
        self.closed = set()
        """Ids of the channels that refuse the bot."""
        self.nonces = {}
        """Clear it to let the few minutes pass for which they hold."""
        self.pinged = defaultdict(list)
        """By message id."""

    @property
    def base_url(self):
        return f"{self.url}/api/v10"

    def accepts(self, token):
        return token == self.token and not self.revoked

    def shown(self, channel):
        messages = self.world.messages[channel["id"]].values()
        return [message for message in messages if message["author"] is self.world.bot]

    def throttle(self, method, seconds, *, everywhere=False, **aim):
        body = {"message": "You are being rate limited.", "retry_after": seconds}
        return self.answer(method, {**body, "global": everywhere}, 429, **aim)

    def add_routes(self, router):
        for name, method, path in ROUTES:
            router.add_route(method, f"/api/v10{path}", partial(self._api, name))
        router.add_get("/socket{rest:.*}", self._socket)
        router.add_get("/attachments/{file}/{name}", self._cdn)

    async def _socket(self, request):
        serve = partial(self.gateway.serve, request)
        return await self.handle(request, "socket", {"path": request.path}, serve)

    async def _cdn(self, request):
        def perform():
            if request.query.get("hm") != self.world.signature:
                return respond(b"This content is no longer available.", 404)
            return respond(self.world.files[request.match_info["file"]])

        return await self.handle(request, "cdn", dict(request.headers), perform)

    async def _api(self, name, request):
        params = {**request.match_info, **request.query, **await self._body(request)}

        def perform():
            try:
                if name != "callback":  # Its path holds a token of its own.
                    self._authorize(request.headers)
                result = getattr(self, f"_{name}")(params)
            except ApiError as error:
                return error.response
            return web.Response(status=204) if result is None else _json(result)

        return await self.handle(request, name, params, perform)

    def _authorize(self, headers):
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if not headers["User-Agent"].startswith("DiscordBot ("):
            raise ApiError(403, 40333, "internal network error")
        if scheme != "Bot" or not self.accepts(token):
            raise ApiError(401, 0, "401: Unauthorized")

    async def _body(self, request):
        if request.content_type != "multipart/form-data":
            return await request.json() if request.can_read_body else {}
        form = await request.post()
        payload = form["payload_json"]
        body = json.loads(payload if isinstance(payload, str | bytearray) else payload.file.read())
        names = {f"files[{file['id']}]": file.get("filename") for file in body["attachments"]}
        body["files"] = [
            (names.get(key) or file.filename, file.content_type, file.file.read())
            for key, file in form.items()
            if key.startswith("files[")
        ]
        return body

    def _me(self, params):
        return self.world.bot

    def _application(self, params):
        return {
            "id": self.world.bot["id"],
            "name": "keeper",
            "description": "",
            "icon": None,
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": self.world.bot,
            "verify_key": "",
            "flags": self.may_read_content << 19,
        }

    def _gateway(self, params):
        limit = {"total": 1000, "reset_after": 14_400_000, "max_concurrency": 1}
        limit["remaining"] = self.gateway.logins_left
        return {"url": self.gateway.url, "shards": 1, "session_start_limit": limit}

    def _channel(self, params):
        if not (channel := self.world.channels.get(params["channel"])):
            raise ApiError(404, 10003, "Unknown Channel")
        if channel["id"] in self.closed and "guild_id" in channel:
            raise ApiError(403, 50001, "Missing Access")
        return channel

    def _stored(self, params):
        message = self.world.messages[self._channel(params)["id"]].get(params["message"])
        if not message:
            raise ApiError(404, 10008, "Unknown Message")
        return message

    def _guild(self, params):
        if params["guild"] != self.world.guild_id:
            raise ApiError(404, 10004, "Unknown Guild")
        return self.world.guild()

    def _channels(self, params):
        return self._guild(params)["channels"]

    def _roles(self, params):
        return self._guild(params)["roles"]

    def _threads(self, params):
        return {"threads": self._guild(params)["threads"], "members": []}

    def _react(self, params):
        message, emoji = self._stored(params), params["emoji"]
        if not self.may_react:
            raise ApiError(403, 50013, "Missing Permissions")
        if emoji.isascii() and not re.fullmatch(r"\w+:\d+", emoji):
            raise ApiError(400, 10014, "Unknown Emoji")
        self.reactions[message["id"]].add(emoji)

    def _typing(self, params):
        self._channel(params)

    def _history(self, params):
        messages = list(self.world.messages[self._channel(params)["id"]].values())
        limit = int(params.get("limit", 50))
        _require(1 <= limit <= 100)
        if "after" in params:
            page = [m for m in messages if int(m["id"]) > int(params["after"])][:limit]
        else:
            page = [m for m in messages if int(m["id"]) < int(params.get("before", 2**64))][-limit:]
        return list(map(self.world.view, reversed(page))) if self.may_read_history else []

    def _message(self, params):
        if not self.may_read_history and "guild_id" in self._channel(params):
            raise ApiError(403, 50001, "Missing Access")
        return self.world.view(self._stored(params))

    def _create(self, params):
        world, channel, nonce = self.world, self._channel(params), params.get("nonce")
        content, files = params.get("content") or "", params.get("files", ())
        if channel["id"] in self.closed:
            raise ApiError(403, 50007, "Cannot send messages to this user")
        _require(len(str(nonce)) <= 25)
        self._validate(params)
        if not content.strip() and not files:
            raise ApiError(400, 50006, "Cannot send an empty message")
        if any(len(data) > 10 * 1024**2 for _, _, data in files):
            raise ApiError(413, 40005, "Request entity too large")
        if params.get("enforce_nonce") and nonce in self.nonces:
            return world.view(self.nonces[nonce])
        reference = params.get("message_reference") or {}
        target = world.messages[channel["id"]].get(str(reference.get("message_id")))
        _require(target or not reference or reference.get("fail_if_not_exists") is False)
        self.nonces[nonce] = message = world.say(
            channel,
            content,
            author=world.bot,
            files=files,
            reply_to=target and target["id"],
            nonce=nonce,
            components=params.get("components") or [],
            flags=params.get("flags", 0),
        )
        self._ping(message, params)
        return world.view(message)

    def _edit(self, params):
        message = self._stored(params)
        self._validate(params)
        components = params.get("components", message["components"])
        content, flags = (params.get(key, message[key]) for key in ("content", "flags"))
        self.world.edit(message, content, components=components, flags=flags)
        self._ping(message, params)
        return self.world.view(message)

    def _delete(self, params):
        self.world.delete(self._stored(params))

    def _callback(self, params):
        press = self.world.presses.get(params["press"])
        if not press or press["token"] != params["press_token"]:
            raise ApiError(404, 10062, "Unknown interaction")
        if "answer" in press:
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        _require(press["type"] == 3 or params["type"] not in (6, 7))  # Those are for components.
        press["answer"] = params["type"]
        if params.get("with_response"):
            return {"interaction": {"id": press["id"], "type": press["type"]}}
        return None

    def _validate(self, params):
        rows = [row["components"] for row in params.get("components") or ()]
        buttons = [button for row in rows for button in row]
        _require(_units(params.get("content") or "") <= 2000)
        _require(len(rows) <= 5 and all(1 <= len(row) <= 5 for row in rows))
        _require(len({button["custom_id"] for button in buttons}) == len(buttons))
        _require(all(_units(b["label"]) <= 80 and len(b["custom_id"]) <= 100 for b in buttons))

    def _ping(self, message, params):
        """Without allowed_mentions everything pings, in an edit too."""
        allowed = params.get("allowed_mentions")
        for kind in _PINGS if allowed is None else allowed.get("parse", ()):
            self.pinged[message["id"]] += re.findall(_PINGS[kind], message["content"])
