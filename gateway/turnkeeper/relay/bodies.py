"""A call's body: its parameters, and its bytes to pass on. Files wait on disk, not in memory."""

import asyncio
import tempfile
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.message import EmailMessage, Message
from hashlib import sha256
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl

from aiohttp import (
    BadContentDispositionHeader,
    BodyPartReader,
    ClientResponse,
    MultipartReader,
    web,
)
from aiohttp.http import HttpProcessingError

from turnkeeper.ports.bot import Upload
from turnkeeper.ports.settings import Limits
from turnkeeper.ports.web import BadInput, parse_request, read_body

_CHUNK = 256 * 1024
_MOST_IN_FIELDS = 4 * 1024**2
_MOST_PARTS = 1000
_UPLOAD_DEADLINE = 3600

# It would print a file's name, and `_names` reads what aiohttp cannot.
warnings.filterwarnings("ignore", category=BadContentDispositionHeader)


class Body:
    def __init__(self, content_type: str | None) -> None:
        self.content_type = content_type
        self.params: dict[str, Any] = {}
        self.data = b""
        self.file: IO[bytes] | None = None
        self.size = 0

    def content(self) -> bytes | AsyncIterator[bytes]:
        return self._chunks(self.file) if self.file else self.data

    async def _chunks(self, file: IO[bytes]) -> AsyncIterator[bytes]:
        file.seek(0)
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            yield chunk


class Bodies:
    """A step is known by the content of its uploads, so each is read whole before it is sent."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self._folder = folder
        self.limits = limits
        self._on_disk = 0

    @asynccontextmanager
    async def read(self, source: web.BaseRequest | ClientResponse) -> AsyncIterator[Body]:
        body = Body(source.headers.get("Content-Type"))
        if source.content_type != "multipart/form-data":
            body.data = await read_body(source, self.limits.body)
            body.params, body.size = self.parse(source.content_type, body.data), len(body.data)
            yield body
            return
        self._check_room(0, source.content_length or 0)
        body.file = await asyncio.to_thread(lambda: tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        try:
            try:
                async with asyncio.timeout(_UPLOAD_DEADLINE):
                    await self._spool(MultipartReader(source.headers, source.content), body)
            except (ValueError, AssertionError, HttpProcessingError):  # aiohttp raises each.
                raise BadInput("the multipart body is malformed") from None
            yield body
        finally:
            self._on_disk -= body.size
            await asyncio.to_thread(body.file.close)

    def parse(self, content_type: str, data: bytes) -> dict[str, Any]:
        """What cannot be read is the platform's to refuse, in its own words."""
        if content_type == "application/x-www-form-urlencoded":
            return dict(parse_qsl(data.decode(errors="replace"), keep_blank_values=True))
        try:
            params = parse_request(data, self.limits.json_depth) if data else {}
        except BadInput:
            params = None
        return params if isinstance(params, dict) else {"": sha256(data).hexdigest()}

    async def _spool(self, reader: MultipartReader, body: Body) -> None:
        header = EmailMessage()
        header["Content-Type"] = body.content_type or ""
        boundary, in_fields = f"--{header.get_boundary()}".encode(), 0
        for _ in range(_MOST_PARTS):
            if (part := await reader.next()) is None:
                return await self._write(body, boundary + b"--\r\n")
            if not isinstance(part, BodyPartReader):
                raise BadInput("a part is itself multipart")
            head = "".join(f"{name}: {value}\r\n" for name, value in part.headers.items())
            await self._write(
                body, b"%s\r\n%s\r\n" % (boundary, head.encode(errors="surrogateescape"))
            )
            (name, filename), digest, value = _names(part), sha256(), bytearray()
            while not part.at_eof():
                chunk = await part.read_chunk(_CHUNK)
                digest.update(chunk)
                await self._write(body, chunk)
                if filename is None:
                    value += chunk
                    if (in_fields := in_fields + len(chunk)) > _MOST_IN_FIELDS:
                        raise BadInput(f"its fields hold more than {_MOST_IN_FIELDS} bytes", 413)
            await self._write(body, b"\r\n")
            body.params[name] = (
                value.decode(errors="replace")
                if filename is None
                else Upload(filename, digest.hexdigest())
            )
        raise BadInput(f"it has more than {_MOST_PARTS} parts", 413)

    async def _write(self, body: Body, chunk: bytes) -> None:
        assert body.file
        self._check_room(body.size, len(chunk))
        body.size += len(chunk)
        self._on_disk += len(chunk)
        await asyncio.to_thread(body.file.write, chunk)

    def _check_room(self, held: int, more: int) -> None:
        most = self.limits.stored_files
        if held + more > most:
            raise BadInput(f"the upload is larger than limits.stored_files ({most} bytes)", 413)
        if self._on_disk + more > most:
            raise BadInput("other uploads are taking up limits.stored_files just now", 429)


def _names(part: BodyPartReader) -> tuple[str, str | None]:
    """A part's own and its file's. Some libraries write the latter with spaces and no quotes."""
    header, key = Message(), "Content-Disposition"
    header[key] = part.headers.get(key, "").encode(errors="replace").decode()
    return str(header.get_param("name", "", key)), header.get_filename()
