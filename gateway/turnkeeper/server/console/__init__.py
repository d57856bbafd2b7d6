"""The console: static files that hold no data, and that call the admin API with the token."""

from functools import partial
from pathlib import Path

from aiohttp import web

from turnkeeper.engine.engine import Engine
from turnkeeper.ports.web import json_response
from turnkeeper.server.admin import require_operator

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With trusted types and no policy for them, the browser refuses any text used as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def pages() -> list[web.RouteDef]:
    """Every link is relative, so that a proxy can serve the gateway under a prefix."""
    assets = [file for file in _STATIC.iterdir() if file.suffix in _MEDIA_TYPES.keys() - {".html"}]
    return [
        web.get("/", partial(_redirect, "console")),
        web.get("/console/", partial(_redirect, "../console")),
        web.get("/console", partial(_file, _STATIC / "index.html")),
        *(web.get(f"/console/{file.name}", partial(_file, file)) for file in assets),
    ]


async def chats(engine: Engine, request: web.Request) -> web.Response:
    """The adapters that the page can chat through. It is also how the page checks a token."""
    require_operator(engine, request)
    channels = engine.channels.values()
    names = [each.name for each in channels if getattr(each.adapter, "in_console", False)]
    return json_response({"adapters": names}, headers={"Cache-Control": "no-store"})


async def _redirect(location: str, _: web.Request) -> web.Response:
    return web.Response(status=302, headers={"Location": location})


async def _file(file: Path, _: web.Request) -> web.FileResponse:
    content_type = f"{_MEDIA_TYPES[file.suffix]}; charset=utf-8"
    return web.FileResponse(file, headers={**_HEADERS, "Content-Type": content_type})
