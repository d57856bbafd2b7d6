"""The console: static files that hold no data, and that call the admin API with the token."""

from functools import partial
from pathlib import Path

from aiohttp import web

from turnkeeper.engine.engine import Engine
from turnkeeper.ports.chat import Serves
from turnkeeper.ports.web import BadInput, json_response
from turnkeeper.server.admin import require_operator

_STATIC = Path(__file__).with_name("static")
_ECHO = "turnkeeper_adapters.agents.echo"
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


async def chats(engine: Engine, request: web.Request) -> web.StreamResponse:
    """The adapters that the page can chat through, or with `adapter` one conversation.

    It is also how the page checks a token.
    """
    require_operator(engine, request)
    usable = {
        name: each.adapter
        for name, each in engine.channels.items()
        if getattr(each.adapter, "in_console", False) and isinstance(each.adapter, Serves)
    }
    if (name := request.query.get("adapter")) is not None:
        if name not in usable:
            raise BadInput("no web adapter has this name", 404)
        from turnkeeper.server.console.conversation import rendered  # markdown-it is slow to load.

        return await rendered(usable[name], request)
    policies = {name: each.policy for name, each in engine.channels.items()}
    found = {
        "adapters": list(usable),
        "agents": {name: [it.agent, *it.routes.values()] for name, it in policies.items()},
        "echoing": [n for n, it in engine.agents.items() if type(it.agent).__module__ == _ECHO],
    }
    return json_response(found, headers={"Cache-Control": "no-store"})


async def _redirect(location: str, _: web.Request) -> web.Response:
    return web.Response(status=302, headers={"Location": location})


async def _file(file: Path, _: web.Request) -> web.FileResponse:
    content_type = f"{_MEDIA_TYPES[file.suffix]}; charset=utf-8"
    return web.FileResponse(file, headers={**_HEADERS, "Content-Type": content_type})
