"""The Graph API's routes, and the people on the other side.

Faults aim at "send", "react", "read", "upload", "media" (a file's URL), "download", "number" and
"subscriptions".
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count

from aiohttp import web

from tests.fakes.platform import FakePlatform, respond
from tests.fakes.whatsapp import payloads
from tests.fakes.whatsapp.payloads import ACCOUNT_ID, APP_ID, DISPLAY_NUMBER, NUMBER_ID, Person
from tests.fakes.whatsapp.rules import GraphError, check_message, check_upload, require
from tests.fakes.whatsapp.webhooks import APP_SECRET, VERIFY_TOKEN, Webhooks
from turnkeeper import File

TOKEN = "EAAtheAccessTokenOfTheFake"


@dataclass
class Sent:
    id: str
    person: Person
    params: dict


class FakeWhatsApp(FakePlatform):
    def __init__(self):
        super().__init__()
        self.webhooks = Webhooks(self.changes)
        self.people = []
        self.sent = []
        """The business's messages that reached their person."""
        self.written = {}
        """The webhook entry of each message that a person wrote."""
        self.reacted = {}
        """The business's, by message id."""
        self.media = {}
        self.subscribed_apps = [APP_ID]
        self.revoked = False
        self.sends_statuses = True
        self.fails_late = True
        """Whether a closed window shows in a status, as it mostly does, or in the response."""
        self._ids = count(101)

    async def __aenter__(self):
        self._pushing = asyncio.create_task(self.webhooks.run())
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        self._pushing.cancel()
        with suppress(asyncio.CancelledError):
            await self._pushing
        await super().__aexit__(*exc_info)

    @property
    def table(self):
        """An adapter's settings for this number."""
        return {
            "token": TOKEN,
            "phone_number_id": NUMBER_ID,
            "app_secret": APP_SECRET,
            "verify_token": VERIFY_TOKEN,
            "base_url": self.url,
        }

    def person(self, name="Ann", username=None):
        n = next(self._ids)
        self.people.append(Person(f"US.13491208655302741{n}", f"15555550{n}", name, username))
        return self.people[-1]

    def write(self, person, kind, content, **more):
        if more.get("reply_to") in self.written:
            more["replied_to"] = person.shown_phone or person.user_id
        message = payloads.message(person, kind, content, **more)
        person.window_open = True
        self.written[message["id"]] = payloads.entry([person], messages=[message])
        self.webhooks.push(self.written[message["id"]])
        return message["id"]

    def write_text(self, person, text, **more):
        return self.write(person, "text", {"body": text}, **more)

    def write_file(self, person, file, caption="", *, voice=False, **more):
        kind = file.media_type.partition("/")[0]
        media = {"id": self.keep(file), "mime_type": file.media_type, "sha256": _digest(file)}
        if kind == "audio":
            media["voice"] = voice
        elif kind not in ("image", "video"):
            kind, media["filename"] = "document", file.name
        return self.write(person, kind, media | ({"caption": caption} if caption else {}), **more)

    def write_edit(self, person, message_id, text):
        message = {"type": "text", "text": {"body": text}}
        return self.write(person, "edit", {"original_message_id": message_id, "message": message})

    def tap(self, person, message_id, button, kind="button_reply"):
        reply = {"type": kind, kind: button}
        return self.write(person, "interactive", reply, reply_to=message_id)

    def keep(self, file):
        self.media[media_id := str(next(self._ids))] = file
        return media_id

    def report(self, sent, state, code=None):
        tracker = sent.params.get("biz_opaque_callback_data")
        status = payloads.status(sent.person, sent.id, state, tracker, code)
        self.webhooks.push(payloads.entry([sent.person], statuses=[status]))

    def fail(self, method, code, status=400, **aim):
        return self.answer(method, payloads.error(code), status, **aim)

    def add_routes(self, router):
        version = r"/{version:v\d+\.\d+}"
        router.add_post(version + "/{id}/messages", self._on_message)
        router.add_post(version + "/{id}/media", self._on_upload)
        router.add_get(version + "/{id}/subscribed_apps", self._on_subscriptions)
        router.add_get(version + "/{id}", self._on_object)
        router.add_get("/attachments/{id}", self._on_download)

    async def _graph(self, request, method, params, perform, known=(NUMBER_ID,)):
        def answer():
            try:
                if self.revoked or request.headers.get("Authorization") != f"Bearer {TOKEN}":
                    raise GraphError(190, f"Malformed access token {TOKEN}", 401)
                if request.match_info["id"] not in known:
                    raise GraphError(100, "Object does not exist", error_subcode=33)
                return respond(perform(params))
            except GraphError as error:
                body = payloads.error(error.code, error.details, **error.more)
                return respond(body, error.status)

        return await self.handle(request, method, params, answer)

    async def _on_message(self, request):
        params = await request.json()
        if "status" in params:
            return await self._graph(request, "read", params, self._mark_read)
        method = "react" if params.get("type") == "reaction" else "send"
        return await self._graph(request, method, params, self._send)

    def _mark_read(self, params):
        require(params["message_id"] in self.written, "Invalid message id", 131009)
        return {"success": True}

    def _send(self, params):
        require(params.get("messaging_product") == "whatsapp", "messaging_product is required")
        check_message(params, self.media)
        person = self._recipient(params)
        require(person.window_open or self.fails_late, "Re-engagement message", 131047)
        sent = Sent(payloads.new_id(), person, params)
        if not person.window_open:
            self.report(sent, "failed", 131047)
        elif reaction := params.get("reaction"):
            self._react(sent, **reaction)
        else:
            self.sent.append(sent)
            if self.sends_statuses:
                self.report(sent, "sent")
                self.report(sent, "delivered")
        named = {"wa_id": person.phone} if "to" in params else {"user_id": person.user_id}
        return {
            "messaging_product": "whatsapp",
            "contacts": [{"input": params.get("to") or params["recipient"], **named}],
            "messages": [{"id": sent.id}],
        }

    def _react(self, sent, message_id, emoji):
        if message_id in self.written:
            self.reacted[message_id] = emoji
            self.report(sent, "sent")
        else:
            self.report(sent, "failed", 131009)

    def _recipient(self, params):
        for person in self.people:
            if "to" in params and params["to"].removeprefix("+") == person.phone:
                return person
            if "to" not in params and params.get("recipient") == person.user_id:
                return person
        raise GraphError(131026, "Message undeliverable")

    async def _on_upload(self, request):
        form = await request.post()
        with form["file"].file as content:
            file = File(form["file"].filename, form["file"].content_type, content.read())

        def upload(_):
            require(form.get("messaging_product") == "whatsapp", "messaging_product is required")
            check_upload(file)
            return {"id": self.keep(file)}

        return await self._graph(request, "upload", {"file": file}, upload)

    async def _on_object(self, request):
        params = dict(request.match_info)
        if params["id"] != NUMBER_ID:
            return await self._graph(request, "media", params, self._describe_media, self.media)
        about = {"id": NUMBER_ID, "verified_name": "Shop", "display_phone_number": DISPLAY_NUMBER}
        if "health_status" in request.query.get("fields", ""):
            ids = {"PHONE_NUMBER": NUMBER_ID, "WABA": ACCOUNT_ID, "BUSINESS": "5", "APP": APP_ID}
            fine = {"can_send_message": "AVAILABLE"}
            entities = [{"entity_type": kind, "id": key, **fine} for kind, key in ids.items()]
            about["health_status"] = {"entities": entities, **fine}
        return await self._graph(request, "number", params, lambda _: about)

    async def _on_subscriptions(self, request):
        apps = [{"id": app, "name": "An app", "link": self.url} for app in self.subscribed_apps]
        listed = {"data": [{"whatsapp_business_api_data": app} for app in apps]}
        return await self._graph(request, "subscriptions", {}, lambda _: listed, [ACCOUNT_ID])

    def _describe_media(self, params):
        file = self.media[params["id"]]
        return {
            "messaging_product": "whatsapp",
            "id": params["id"],
            "url": f"{self.url}/attachments/{params['id']}?hash={next(self._ids)}",
            "mime_type": file.media_type,
            "sha256": _digest(file),
            "file_size": len(file.data),
        }

    async def _on_download(self, request):
        def download():
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return web.Response(status=401)
            return respond(self.media[request.match_info["id"]].data)

        return await self.handle(request, "download", dict(request.query), download)


def _digest(file):
    return sha256(file.data).hexdigest()
