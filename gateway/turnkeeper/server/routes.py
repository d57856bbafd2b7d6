"""The routes of a running gateway."""

from functools import partial
from math import ceil

from aiohttp import ClientPayloadError, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.operator.health import health
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import BadInput, json_response
from turnkeeper.server import admin, console, openapi
from turnkeeper.server.callers import Reception
from turnkeeper.server.metrics import exposition

_REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def _monitoring(engine: Engine) -> list[web.RouteDef]:
    async def livez(_: web.Request) -> web.Response:
        return json_response({"status": "ok"})

    async def readyz(_: web.Request) -> web.Response:
        if engine.is_ready:
            return json_response({"status": "ok"})
        return json_response({"status": "not ready"}, 503)

    async def report(_: web.Request) -> web.Response:
        found = await health(engine)
        return json_response(found, 503 if found["status"] == "down" else 200)

    async def metrics(_: web.Request) -> web.Response:
        content_type = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await exposition(engine), headers=content_type)

    handlers = {"/livez": livez, "/readyz": readyz, "/health": report, "/metrics": metrics}
    return [web.get(path, handler) for path, handler in handlers.items()]


async def _describe(_: web.Request) -> web.Response:
    return json_response(openapi.document())


async def _no_adapter(_: web.Request) -> web.Response:
    return _refusal("no adapter of this name takes requests", 404)


async def _no_bot(_: web.Request) -> web.Response:
    return _refusal("no adapter of this name has an agent of the type bot", 404)


def application(engine: Engine) -> web.Application:
    reception = Reception(engine.capacity.memory.transfers)
    app = web.Application()

    def guarded(handler: Handler) -> Handler:
        return partial(reception.attend, handler=partial(_refusing, engine, handler))

    app.add_routes(_monitoring(engine))
    app.add_routes(console.pages())
    app.router.add_get("/console/chats", guarded(partial(console.chats, engine)))
    app.router.add_get("/v1/openapi.json", _describe)
    for operation in admin.OPERATIONS:
        handler = guarded(partial(admin.serve, engine, operation))
        app.router.add_route(operation.method, operation.path, handler)

    # Names are looked up for each request, since a reload changes them.
    async def to_adapter(request: web.Request) -> web.StreamResponse:
        channel = engine.channels.get(request.match_info["adapter"])
        if not (channel and channel.serves) or channel.is_leaving:
            return await _no_adapter(request)
        channel.requests.add(item := object())
        try:
            return await guarded(channel.serves.serve)(request)
        finally:
            channel.requests.remove(item)

    async def to_proxy(request: web.Request) -> web.StreamResponse:
        proxy = engine.proxies.get(request.match_info["adapter"])
        return await (reception.attend(request, proxy.serve) if proxy else _no_bot(request))

    app.router.add_route("*", "/adapters/{adapter}", to_adapter)
    app.router.add_route("*", "/adapters/{adapter}/{rest:.*}", to_adapter)
    app.router.add_route("*", "/bots/{adapter}/{rest:.*}", to_proxy)
    app.router.add_route("*", "/bots/{rest:.*}", _no_bot)
    app.router.add_route("*", "/adapters/{rest:.*}", _no_adapter)
    return app


async def _refusing(engine: Engine, handler: Handler, request: web.Request) -> web.StreamResponse:
    """Turn a handler's failures into refusals. None of them acknowledges anything."""
    try:
        return await handler(request)
    except BadInput as error:
        return _refusal(error.reason, error.status, error.retry_after)
    except StoreUnavailable:
        return _refusal("the store is unavailable; send this again", 503)
    except TimeoutError:
        return _refusal("the body took too long to arrive", 408)
    except (ConnectionError, ClientPayloadError, HttpProcessingError, web.RequestPayloadError):
        return _refusal("the body was cut short or wrongly encoded", 400)
    except web.HTTPException:
        raise
    except Exception as error:  # noqa: BLE001 - a faulty handler costs one request
        engine.context.log.error("request crashed", path=request.path, **error_fields(error))
        return _refusal("internal error", 500)


def _refusal(reason: str, status: int, wait: float | None = None) -> web.Response:
    headers = {"Retry-After": str(ceil(wait))} if wait else _REFUSAL_HEADERS.get(status)
    return json_response({"error": reason}, status, headers)
