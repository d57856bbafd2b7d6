"""aiogram's calls, made through the gateway, and made again while it says to wait."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, Any, cast

from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.session.base import BaseSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import TelegramNetworkError
from aiogram.methods.base import TelegramMethod, TelegramType
from aiohttp import (
    ClientConnectorError,
    ClientError,
    ClientTimeout,
    ConnectionTimeoutError,
    FormData,
)

from turnkeeper.bots.runs import BROKEN, Call
from turnkeeper.bots.telegram import TROUBLE

_CONNECT_DEADLINE = 10
_CHUNK = 256 * 1024


class GatewaySession(AiohttpSession):
    """With the settings of the bot's own session, but for its proxy, which leads to Telegram."""

    def __init__(self, own: BaseSession, gateway: str) -> None:
        root = TelegramAPIServer.from_base(gateway)
        super().__init__(
            api=replace(own.api, base=root.base, file=root.file),
            json_loads=own.json_loads,
            json_dumps=own.json_dumps,
            timeout=own.timeout,
        )
        self.middleware = own.middleware
        self.gateway = gateway.rstrip("/")
        self._own = own

    async def close(self) -> None:
        await asyncio.gather(super().close(), self._own.close())

    async def make_request(
        self, bot: Bot, method: TelegramMethod[TelegramType], timeout: int | None = None
    ) -> TelegramType:
        url = self.api.api_url(bot.token, method.__api_method__)
        maker = self._own if isinstance(self._own, AiohttpSession) else self
        try:
            async with _repeatable(maker.build_form_data(bot, method)) as (content_type, body):
                status, text = await self._post(url, content_type, body, timeout or self.timeout)
        except (ClientError, OSError) as error:
            raise TelegramNetworkError(method, f"{type(error).__name__}: {error}") from error
        response = self._own.check_response(bot, method, status, text)
        if trouble := TROUBLE.get():
            trouble.called(method.__api_method__, vars(method))
        return cast(TelegramType, response.result)

    async def _post(
        self, url: str, content_type: str, body: Callable[[], object], timeout: float
    ) -> tuple[int, str]:
        call, http = Call(), await self.create_session()
        deadline = ClientTimeout(call.patience(timeout), sock_connect=_CONNECT_DEADLINE)
        while True:
            headers = {"Content-Type": content_type, **call.headers()}
            try:
                async with http.post(url, data=body(), headers=headers, timeout=deadline) as reply:
                    if (pause := call.pause_after(reply.status, reply.headers)) is None:
                        return reply.status, await reply.text()
            except BROKEN as error:
                if (pause := _pause_after(call, error)) is None:
                    raise
            await asyncio.sleep(pause)

    async def stream_content(
        self,
        url: str,
        headers: dict[str, Any] | None = None,
        timeout: int = 30,
        chunk_size: int = 65536,
        raise_for_status: bool = True,
    ) -> AsyncGenerator[bytes, None]:
        fetch = self._download if url.startswith(f"{self.gateway}/") else self._own.stream_content
        async with aclosing(fetch(url, headers, timeout, chunk_size, raise_for_status)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _download(
        self, url: str, headers: dict[str, Any] | None, timeout: int, size: int, raises: bool
    ) -> AsyncGenerator[bytes, None]:
        """One that broke starts over, and goes on from the first byte that it has not given."""
        call, http, given = Call(), await self.create_session(), 0
        deadline = ClientTimeout(call.patience(timeout), sock_connect=_CONNECT_DEADLINE)
        while True:
            all_headers, read = {**(headers or {}), **call.headers()}, 0
            try:
                async with http.get(url, headers=all_headers, timeout=deadline) as reply:
                    if (pause := call.pause_after(reply.status, reply.headers)) is None:
                        if raises:
                            reply.raise_for_status()
                        async for chunk in reply.content.iter_chunked(size):
                            if (read := read + len(chunk)) > given:
                                yield chunk[given - read :]
                                given = read
                        return
            except BROKEN as error:
                if (pause := _pause_after(call, error)) is None:
                    raise
            await asyncio.sleep(pause)


def _pause_after(call: Call, error: Exception) -> float | None:
    has_not_left = isinstance(error, ClientConnectorError | ConnectionTimeoutError)
    return call.pause_after_error(was_sent=not has_not_left)


class _Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    async def write(self, chunk: bytes) -> None:
        await asyncio.to_thread(self._file.write, chunk)

    async def read(self) -> AsyncIterator[bytes]:
        self._file.seek(0)
        while chunk := await asyncio.to_thread(self._file.read, _CHUNK):
            yield chunk


@asynccontextmanager
async def _repeatable(form: FormData) -> AsyncIterator[tuple[str, Callable[[], object]]]:
    """An `InputFile` may give its bytes only once, and its failure is not the gateway's."""
    payload = form()
    if not form.is_multipart:
        data = payload.decode().encode()
        yield payload.content_type, lambda: data
        return
    with await asyncio.to_thread(TemporaryFile) as file:
        await payload.write(cast(Any, spool := _Spool(file)))
        yield payload.content_type, spool.read
