"""The network between the gateway and a server on loopback."""

import asyncio
from contextlib import suppress

from tests.fakes.platform import Fault


class Relay:
    """Passes all to `port`. With None it is an HTTP proxy, which leads every name to loopback."""

    def __init__(self, changes, port=None):
        self.received = 0
        """Bytes from the server."""
        self.requests = []
        """As a proxy: each CONNECT, with its headers."""
        self._changes = changes
        self._target = port
        self._faults = []
        self._tasks = set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def fault(self, kind):
        """Until it is released, "refuse" turns connections away, and "hang" swallows bytes."""
        self._faults.append(Fault(self._changes, kind, None, times=None))
        return self._faults[-1]

    def _strikes(self, kind):
        return any(fault.takes(kind, {}, False) for fault in self._faults)

    async def _serve(self, requests, client):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError):
            if self._strikes("refuse"):
                client.write(b"* BYE Busy\r\n" if self._target else b"HTTP/1.1 403 No\r\n\r\n")
            else:
                await self._link(requests, client)
        client.close()

    async def _link(self, requests, client):
        port = self._target
        if port is None:
            self.requests.append((await requests.readuntil(b"\r\n\r\n")).decode())
            port = int(self.requests[-1].split()[1].rpartition(":")[2])
        replies, server = await asyncio.open_connection("127.0.0.1", port)
        try:
            if self._target is None:
                client.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(self._pass(requests, server), self._pass(replies, client, True))
        finally:
            server.close()

    async def _pass(self, reader, writer, is_reply=False):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                self.received += len(data) * is_reply
                if not self._strikes("hang"):
                    writer.write(data)
                    await writer.drain()
        writer.close()
