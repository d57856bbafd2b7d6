"""The Bot Connector as Teams runs it, with the login and the keys that go with it."""

from contextlib import suppress
from html import escape
from time import time
from uuid import uuid4

import aiohttp
from aiohttp import web

from tests.fakes.platform import FakePlatform, respond
from tests.fakes.teams import activities, rules
from tests.fakes.teams.activities import BOT, Conversation
from tests.fakes.teams.drive import FakeDrive
from tests.fakes.teams.identity import APP_ID, APP_SECRET, ISSUER, TENANT_ID, Identity

_TRIES = 2


class FakeTeams(FakePlatform):
    """Faults aim at "openid", "keys", "token", "send", "typing", "update", "delete", "picture"."""

    def __init__(self):
        super().__init__()
        self.identity = Identity()
        self.drive = FakeDrive()
        self.endpoint = None
        """The bot's messaging endpoint."""
        self.conversations = {}
        self.pictures = {}
        self.delivered = {}
        """The first activity of each id."""
        self._last_id = 0

    async def __aenter__(self):
        await self.drive.__aenter__()
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await super().__aexit__(*exc_info)
        await self._http.close()
        await self.drive.__aexit__(*exc_info)

    async def serve_tls(self, context):
        """The same at an https URL, since MSAL takes no other."""
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        return f"https://127.0.0.1:{self._runner.addresses[-1][1]}"

    @property
    def service_url(self):
        return f"{self.url}/amer/"

    @property
    def table(self):
        return {
            "app_id": APP_ID,
            "app_secret": APP_SECRET,
            "tenant_id": TENANT_ID,
            "openid_url": f"{self.url}/v1/.well-known/openidconfiguration",
            "token_url": f"{self.url}/{{tenant_id}}/oauth2/v2.0/token",
            "file_hosts": self.drive.url,
        }

    # What people do. Each returns the activity, for `deliver`.

    def open(self, kind="personal", **fields):
        conversation = Conversation(kind, **fields)
        return self.conversations.setdefault(conversation.id, conversation)

    def activity(self, conversation, kind, **fields):
        return activities.activity(conversation, self.service_url, kind, **fields)

    def message(self, conversation, text, *, mention=False, files=(), reply_to=None, **fields):
        """In a channel, one with no `thread` begins its own."""
        message_id, entities = self.new_id(), [{"type": "clientInfo", "locale": "en-US"}]
        thread = fields.pop("thread", None) or (
            message_id if conversation.kind == "channel" else None
        )
        conversation.messages[message_id] = {
            "from": fields.get("from", conversation.member),
            "thread": thread,
            "text": escape(text),
        }
        attachments = [self._attachment(file) for file in files]
        kinds = [it.media_type[6:] for it in files if it.media_type.startswith("image/")]
        html = f"<p>{escape(text)}</p>" + "".join(f'<img itemscope="{it}">' for it in kinds)
        if mention:
            entities.append(activities.mention(BOT))
            text = f"{entities[-1]['text']}\xa0{text}"
        if reply_to:
            earlier = conversation.messages[reply_to]
            entities.append(
                activities.quote(reply_to, earlier["from"], rules.Reading(earlier).text)
            )
            text = f'<quoted messageId="{reply_to}"/>\n{text}'
        attachments.append({"contentType": "text/html", "content": html})
        content = {"text": text, "textFormat": "plain", "attachments": attachments}
        fields = {"id": message_id, "thread": thread, "entities": entities, **content, **fields}
        return self.activity(conversation, "message", **fields)

    def edited(self, conversation, message_id, text):
        about = {"id": message_id, "thread": conversation.messages[message_id]["thread"]}
        return self.activity(conversation, "messageUpdate", event="editMessage", text=text, **about)

    def deleted(self, conversation, message_id):
        about = {"id": message_id, "thread": conversation.messages.pop(message_id)["thread"]}
        return self.activity(conversation, "messageDelete", event="softDeleteMessage", **about)

    def pressed(self, conversation, message_id, data):
        about = {"replyToId": message_id, "thread": conversation.messages[message_id]["thread"]}
        return self.activity(conversation, "message", value=data, **about)

    def consent(self, conversation, message_id, action="accept"):
        [card] = conversation.messages[message_id]["attachments"]
        value = {"type": "fileUpload", "action": action}
        value["context"] = card["content"][f"{action}Context"]
        if action == "accept":
            item, about, url = self.drive.add(card["name"])
            urls = {
                "contentUrl": url,
                "uploadUrl": f"{self.drive.url}/upload/{item}?tempauth=a%2Fb",
            }
            value["uploadInfo"] = {"name": card["name"], **about, **urls}
        fields = {"name": "fileConsent/invoke", "value": value, "replyToId": message_id}
        return self.activity(conversation, "invoke", **fields)

    def new_id(self):
        self._last_id = max(self._last_id + 1, int(time() * 1000))
        return str(self._last_id)

    async def deliver(self, activity, token=None):
        """The status of the last try, or None. Teams keeps nothing that has not been taken."""
        self.delivered.setdefault(str(activity["id"]), activity)
        headers = {"Authorization": f"Bearer {token or self.identity.signed(self.service_url)}"}
        status = None
        for _ in range(_TRIES):
            with suppress(aiohttp.ClientError):
                async with self._http.post(self.endpoint, json=activity, headers=headers) as answer:
                    if (status := answer.status) < 500:
                        break
        return status

    def _attachment(self, file):
        if file.media_type.startswith("image/"):
            self.pictures[picture := f"0-wus-d1-{uuid4().hex}"] = file.data
            url = f"{self.service_url}v3/attachments/{picture}/views/original"
            return {"contentType": "image/*", "contentUrl": url}
        item, about, url = self.drive.add(file.name, file.data)
        return {
            "contentType": "application/vnd.microsoft.teams.file.download.info",
            "contentUrl": url,
            "name": file.name,
            "content": {"downloadUrl": f"{self.drive.url}/download/{item}?tempauth=a%2Fb", **about},
        }

    # What a bot calls.

    def fail(self, method, status, code, *, headers=None, **aim):
        async def strike(request, fault):
            return rules.error(status, code, headers=headers)

        return self.add_fault(method, strike, **aim)

    def add_routes(self, router):
        router.add_get("/v1/.well-known/openidconfiguration", self._openid)
        router.add_get("/v1/.well-known/keys", self._keys)
        router.add_get("/{tenant}/v2.0/.well-known/openid-configuration", self._login)
        router.add_post("/{tenant}/oauth2/v2.0/token", self._token)
        router.add_get("/{region}/v3/attachments/{id}/views/original", self._picture)
        path = "/{region}/v3/conversations/{conversation}/activities"
        router.add_post(path, self._connector)
        router.add_put(path + "/{id}", self._connector)
        router.add_delete(path + "/{id}", self._connector)

    async def _openid(self, request):
        document = {"issuer": ISSUER, "jwks_uri": f"{self.url}/v1/.well-known/keys"}
        document["id_token_signing_alg_values_supported"] = ["RS256"]
        return await self.handle(request, "openid", {}, lambda: respond(document))

    async def _keys(self, request):
        return await self.handle(request, "keys", {}, self.identity.keys)

    async def _login(self, request):
        root = f"{request.url.origin()}/{request.match_info['tenant']}"
        urls = {"token_endpoint": "token", "authorization_endpoint": "authorize"}
        urls = {key: f"{root}/oauth2/v2.0/{path}" for key, path in urls.items()}
        return respond({"issuer": f"{root}/v2.0", **urls})

    async def _token(self, request):
        tenant, form = request.match_info["tenant"], dict(await request.post())
        return await self.handle(request, "token", {}, lambda: self.identity.token(tenant, form))

    async def _picture(self, request):
        def perform():
            if not self.identity.admits(request):
                return _denied()
            data = self.pictures.get(request.match_info["id"])
            return respond(data) if data else rules.error(404, "NotFound")

        return await self.handle(request, "picture", {}, perform)

    async def _connector(self, request):
        chat, _, thread = request.match_info["conversation"].partition(";messageid=")
        body = await request.json() if request.method != "DELETE" else {}
        method = {"POST": "send", "PUT": "update", "DELETE": "delete"}[request.method]
        method = "typing" if body.get("type") == "typing" else method
        params = {**request.match_info, "chat": chat, "thread": thread or None, "activity": body}

        def perform():
            if not self.identity.admits(request):
                return _denied()
            if not (conversation := self.conversations.get(chat)):
                return rules.error(404, "ConversationNotFound")
            if conversation.closed:
                return respond(*reversed(conversation.closed))
            if method == "typing":
                return web.Response(status=202)
            return self._change(conversation, method, params)

        return await self.handle(request, method, params, perform)

    def _change(self, conversation, method, params):
        activity, message_id = params["activity"], params.get("id") or self.new_id()
        earlier = conversation.messages.get(message_id)
        if method != "send" and not (earlier and earlier["from"] == BOT):
            return rules.error(404, "ActivityNotFoundInConversation")
        if method == "delete":
            del conversation.messages[message_id]
            return web.Response()
        if (refusal := rules.refusal(activity, conversation)) is not None:
            return refusal
        if earlier and rules.is_split(activity):
            return rules.error(400, "BadSyntax", "Activity resulted into multiple skype activities")
        about = {"id": message_id, "from": BOT, "thread": (earlier or params)["thread"]}
        conversation.messages[message_id] = {**activity, **about}
        if rules.is_split(activity):
            return web.Response(status=202)
        return respond({"id": message_id}, 200 if earlier else 201)


def _denied():
    return respond({"message": "Authorization has been denied for this request."}, 401)
