"""The socket, against aiohttp's server on loopback."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.fakes import chat_host
from turnkeeper_adapters.kit import Interrupted, Unreachable, open_socket

host = chat_host.host


@pytest.fixture
async def url():
    async def talk(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json(await socket.receive_json())
        await socket.send_str("not JSON")
        await socket.ping()
        await socket.close(code=4004)
        return socket

    app = web.Application()
    app.router.add_get("/socket", talk)
    async with Server(app, host="127.0.0.1") as server:
        yield f"ws://127.0.0.1:{server.port}"


async def test_silence_objects_signs_of_life_and_the_end_are_told_apart(host, url):
    async with open_socket(host, "Chat", f"{url}/socket", autoping=False) as socket:
        assert await socket.receive(0.01) is None
        await socket.send({"a": 1})
        assert [await socket.receive(60) for _ in range(3)] == [{"a": 1}, {}, {}]
        with pytest.raises(Interrupted, match="Chat closed the socket") as end:
            await socket.receive(60)
    assert end.value.code == 4004
    assert [event for event, _ in host.warnings] == ["unreadable frame"]


async def test_a_failure_to_connect_holds_no_url(host, url):
    with pytest.raises(Unreachable) as failure:
        async with open_socket(host, "Chat", f"{url}/wrong?ticket=secret"):
            pass
    assert "secret" not in failure.value.reason
    assert failure.value.__context__ is None
