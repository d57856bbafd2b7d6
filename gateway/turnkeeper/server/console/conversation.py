"""The web chat's transcript for the page, with the Markdown of its answers read."""

import asyncio
from collections.abc import Collection
from hashlib import blake2b

import msgspec
from aiohttp import web

from turnkeeper.ports.chat import Serves
from turnkeeper.server.console.markdown import LONGEST, elements


async def rendered(adapter: Serves, request: web.Request) -> web.StreamResponse:
    """What the adapter answers to the same query. `known` lists digests that the page has read."""
    response = await adapter.serve(request)
    if isinstance(response, web.Response) and response.content_type == "application/json":
        assert isinstance(response.body, bytes | bytearray)
        known = set(request.query.get("known", "").split(","))
        response.body = await asyncio.to_thread(_with_markup, response.body, known)
    return response


def _with_markup(body: bytes | bytearray, known: Collection[str]) -> bytes:
    """Newest first, and only so much at once: while it `is_partial`, the page asks again."""
    transcript, room = msgspec.json.decode(body), LONGEST
    transcript["is_partial"] = False
    for entry in reversed(transcript["entries"]):
        source = entry["text"][
            : {"answer": None, "preview": entry["written"]}.get(entry["kind"], 0)
        ]
        entry["text"] = entry["text"][len(source) :]
        if not source:
            continue
        entry["digest"] = blake2b(source.encode(), digest_size=6).hexdigest()
        if entry["digest"] in known:
            continue
        if room > 0:
            entry["markup"] = {"source": source, "elements": elements(source)}
            room -= len(source)
        else:
            transcript["is_partial"] = True
    return msgspec.json.encode(transcript)
