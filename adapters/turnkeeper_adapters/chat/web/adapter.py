"""The adapter as the gateway sees it, and the requests of the console's page."""

import asyncio
import time

from aiohttp import web
from msgspec.structs import asdict, replace

from turnkeeper import (
    AdapterSettings,
    BadInput,
    ChatHost,
    Ids,
    Outgoing,
    Refusal,
    Rejected,
    Route,
    Status,
    Traits,
    json_response,
    read_body,
    refusal_error,
)
from turnkeeper_adapters.chat.web.reading import in_reading_order, is_spent
from turnkeeper_adapters.chat.web.transcript import MAX_FILE, Entry, Transcript
from turnkeeper_adapters.chat.webhook.bodies import read_message
from turnkeeper_adapters.kit import needing_the_store

MAX_TEXT = 16_000
"""How much of a user's message the transcript shows."""
_MAX_BODY = 2 * 1024**2
_LEAST_EDIT_INTERVAL = 0.25
_EDITED_PER_SECOND = 200_000
"""Characters. Each edit stores a preview whole, so a long one is edited less often."""


class WebAdapter:
    class Settings(AdapterSettings):
        allow: Ids = frozenset({"*"})
        """Everyone, since callers hold the admin token."""

    edit_interval = _LEAST_EDIT_INTERVAL
    in_console = True

    def __init__(self, settings: Settings, host: ChatHost) -> None:
        self._host = host
        self._transcript = Transcript(host)
        # Room for any answer and its preview, so that no stream freezes and no table is cut in two.
        room = max(MAX_TEXT, 2 * host.limits.answer)
        self.traits = Traits(max_text=room, idempotent=True, buttons=25, label_length=80)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not self._host.is_operator(request):
            raise BadInput("send the admin token as: Authorization: Bearer <token>", 401)
        if request.method == "POST":
            return await self._receive(request)
        if request.method != "GET":
            raise BadInput("write with POST, and read with GET", 405)
        if not (chat := request.query.get("chat")):
            raise BadInput('"chat" is required')
        if reply_id := request.query.get("file"):
            response = await self._file(chat, reply_id)
        else:
            response = await self._news(chat, request.query.get("since"))
        response.headers["Cache-Control"] = "no-store"
        return response

    async def _receive(self, request: web.Request) -> web.Response:
        limits, began = self._host.limits, time.time()
        body = await read_body(request, self._limits()["body"])
        message, _ = await asyncio.to_thread(read_message, body, limits, began)
        at = time.time()
        [receipt] = await self._host.accept([message])
        if receipt.refusal is Refusal.NOT_ALLOWED:
            raise refusal_error(receipt.refusal, self._host.limits)
        # Any other refusal earns a notice in the chat, as on every platform.
        text = message.text if len(message.text) <= MAX_TEXT else message.text[:MAX_TEXT] + "…"
        names = tuple(file.name for file in message.attachments[: self._host.limits.attachments])
        entry = Entry(id=message.id, chat=message.chat, kind="user", at=at, text=text, files=names)
        if message.is_press:
            label = await self._transcript.label(message.chat, text)
            entry = replace(entry, text=label or text, command=text)
        await self._transcript.add(entry)
        is_new = receipt.status is Status.ACCEPTED
        return json_response({"status": receipt.status}, 202 if is_new else 200)

    async def _news(self, chat: str, since: str | None) -> web.Response:
        # Read first, so that a write between the two reads shows again at the next asking.
        version = await self._transcript.version(chat)
        if version == since:
            return web.Response(status=204)
        entries = await self._transcript.read(chat)
        shown = [
            {name: value for name, value in asdict(entry).items() if name != "data"}
            | {"has_file": entry.data is not None, "is_spent": is_spent(entry, entries)}
            for entry in in_reading_order(entries)
        ]
        return json_response({"version": version, "entries": shown, "limits": self._limits()})

    def _limits(self) -> dict[str, int]:
        """Of one message, so that the page can refuse it while it is still a draft."""
        limits = self._host.limits
        return {
            "text": limits.text,
            "files": limits.attachments,
            "file": min(limits.attachment, MAX_FILE),
            "body": min(limits.body, _MAX_BODY),
        }

    async def _file(self, chat: str, reply_id: str) -> web.Response:
        entry = await self._transcript.reply(chat, reply_id)
        if entry is None or entry.data is None:
            raise BadInput("there is no such file; it may have expired", 404)
        return web.Response(body=entry.data, content_type="application/octet-stream")

    async def send(self, part: Outgoing) -> str:
        data = part.files[0].data if part.files else None
        if data and len(data) > MAX_FILE:
            raise Rejected(f"the web chat takes files of up to {MAX_FILE} bytes")
        entry = Entry(
            id=part.id,
            chat=part.route.chat,
            kind=part.kind,
            at=time.time(),
            text=part.text,
            reply_to=part.reply_to,
            buttons=part.buttons,
            files=tuple(file.name for file in part.files),
            data=data,
        )
        with needing_the_store():
            await self._transcript.add(entry)
        return part.id

    async def edit(self, message_id: str, part: Outgoing) -> None:
        self.edit_interval = max(_LEAST_EDIT_INTERVAL, len(part.so_far) / _EDITED_PER_SECOND)
        with needing_the_store():
            shown = await self._transcript.reply(part.route.chat, message_id)
            if shown is None:
                raise Rejected("the message to edit has left the transcript")
            edited = replace(shown, kind=part.kind, text=part.text, buttons=part.buttons)
            written = len(part.so_far) if part.text.startswith(part.so_far) else 0
            await self._transcript.replace(replace(edited, written=written))

    async def delete(self, route: Route, message_id: str) -> None:
        with needing_the_store():
            await self._transcript.remove_reply(route.chat, message_id)
