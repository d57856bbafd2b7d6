"""JSON-RPC with a child process, one message to a line.

Every message is handled whole, without awaiting, before the next is read. ACP needs that: only its
place on the wire tells one prompt's output from the next's.
"""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any, Protocol, TypeAlias, cast

import msgspec

from turnkeeper import BadInput, Limits, Usage, parse_json, well_formed

Json: TypeAlias = dict[str, Any]
RequestId: TypeAlias = int | str

CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}

AUTH_REQUIRED = -32000
NOT_FOUND = -32002
UNKNOWN_METHOD = -32601
_INTERNAL_ERROR = -32603

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_LINE_HEAD = 4096
_STDERR_TAIL = 800
_MOST_GARBAGE_LINES = 1000
# A pause after each burst keeps a flood of logging from taking the event loop.
_STDERR_BURST = 1024**2
_STDERR_PAUSE = 0.05
# Output can trail an exit, and a tool that inherited the pipe can keep it open for ever.
_LAST_WORDS = 0.2


class Reply(msgspec.Struct, frozen=True):
    result: Json = {}
    code: int | None = None
    """The error's code, if it is one."""
    said: str = ""


class Peer(Protocol):
    def on_notification(self, method: str, params: Json) -> None: ...

    def on_request(self, request_id: RequestId, method: str, params: Json) -> None: ...

    def on_long_line(self, head: bytes) -> None:
        """A line is past the limit, and is being skipped."""

    def on_garbage(self, *, endless: bool) -> None: ...

    def on_hang_up(self) -> None: ...


def text_at(value: object, key: str) -> str:
    """A field that should be text, fit to store; empty if it is missing or anything else."""
    text = value.get(key) if isinstance(value, dict) else None
    return well_formed(text) if isinstance(text, str) else ""


def table_at(value: Json, key: str) -> Json:
    table = value.get(key)
    return table if isinstance(table, dict) else {}


def usage_of(reply: Reply) -> list[Usage]:
    """Agents differ on whether cached and thought tokens are part of the two counts, or beside
    them. Their total tells.
    """
    counts = table_at(reply.result, "usage")

    def added(*keys: str) -> int:
        return sum(Usage(counts.get(key, 0)).input_tokens for key in keys)

    read, written = added("inputTokens"), added("outputTokens")
    cached, thought = added("cachedReadTokens", "cachedWriteTokens"), added("thoughtTokens")
    beside = added("totalTokens") - read - written
    usage = Usage(
        read + cached * (beside in (cached, cached + thought)),
        written + thought * (beside in (thought, cached + thought)),
    )
    return [usage] if usage != Usage() else []


class Connection(asyncio.SubprocessProtocol):
    def __init__(self, peer: Peer, limits: Limits) -> None:
        self.exited = asyncio.Event()
        self.stderr_tail = b""
        self._peer = peer
        self._limits = limits
        self._transport: asyncio.SubprocessTransport | None = None
        self._ids = count(1)
        self._waiting: dict[RequestId, Callable[[Reply], None]] = {}
        self._line = bytearray()
        self._is_skipping = False
        self._garbage_lines = 0
        self._stderr_burst = 0
        self._is_deaf = False

    @property
    def is_made(self) -> bool:
        return self._transport is not None

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode() if self._transport else None

    def request(self, method: str, params: Json, on_reply: Callable[[Reply], None]) -> None:
        request_id = next(self._ids)
        self._waiting[request_id] = on_reply
        self._send(id=request_id, method=method, params=params)

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def answer(self, request_id: RequestId, result: Json) -> None:
        self._send(id=request_id, result=result)

    def refuse(self, request_id: RequestId) -> None:
        self._send(id=request_id, error={"code": UNKNOWN_METHOD, "message": "Method not found"})

    def hang_up(self) -> None:
        """Close the agent's input, which asks it to exit, and hear no more from it."""
        self._is_deaf = True
        self._waiting.clear()
        if pipe := self._pipe(_STDIN):
            pipe.close()

    def close(self) -> None:
        """Kill the process if it still runs."""
        if pipe := self._pipe(_STDIN):
            cast(asyncio.WriteTransport, pipe).abort()
        if self._transport:
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDERR:
            self._read_stderr(data)
            return
        *lines, rest = data.split(b"\n")
        for piece in lines:
            if self._is_deaf:
                return
            self._extend_line(piece)
            line, self._line, self._is_skipping = bytes(self._line), bytearray(), False
            if line.strip():
                self._read_line(line)
        if not self._is_deaf:
            self._extend_line(rest)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self._end_soon()

    def process_exited(self) -> None:
        self.exited.set()
        self._end_soon()

    def _end_soon(self) -> None:
        is_over = self.exited.is_set() and not (self._pipe(_STDOUT) or self._pipe(_STDERR))
        asyncio.get_running_loop().call_later(0 if is_over else _LAST_WORDS, self._peer.on_hang_up)

    def _pipe(self, fd: int) -> asyncio.BaseTransport | None:
        pipe = self._transport.get_pipe_transport(fd) if self._transport else None
        return None if pipe is None or pipe.is_closing() else pipe

    def _send(self, **message: object) -> None:
        if pipe := self._pipe(_STDIN):
            line = msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n"
            cast(asyncio.WriteTransport, pipe).write(line)

    def _read_stderr(self, data: bytes) -> None:
        self.stderr_tail = (self.stderr_tail + data[-_STDERR_TAIL:])[-_STDERR_TAIL:]
        self._stderr_burst += len(data)
        if self._stderr_burst >= _STDERR_BURST and (pipe := self._pipe(_STDERR)):
            self._stderr_burst = 0
            cast(asyncio.ReadTransport, pipe).pause_reading()
            asyncio.get_running_loop().call_later(_STDERR_PAUSE, self._resume_stderr)

    def _resume_stderr(self) -> None:
        if pipe := self._pipe(_STDERR):
            cast(asyncio.ReadTransport, pipe).resume_reading()

    def _extend_line(self, piece: bytes) -> None:
        if self._is_skipping:
            return
        self._line += piece
        if len(self._line) > self._limits.body:
            head, self._line, self._is_skipping = self._line[:_LINE_HEAD], bytearray(), True
            self._peer.on_long_line(bytes(head))

    def _read_line(self, line: bytes) -> None:
        try:
            message = parse_json(line, self._limits.json_depth)
        except BadInput:
            message = None
        # Each side numbers its own requests, so only "method" tells a request from a reply.
        match message:
            case {"method": str(method), "id": int() | str() as request_id}:
                request_id = well_formed(request_id) if isinstance(request_id, str) else request_id
                self._peer.on_request(request_id, method, table_at(message, "params"))
            case {"method": str(method)}:
                self._peer.on_notification(method, table_at(message, "params"))
            case {"id": int(request_id)} if _is_reply(message) and request_id in self._waiting:
                self._waiting.pop(request_id)(_reply(message))
            case _:
                self._garbage_lines += 1
                self._peer.on_garbage(endless=self._garbage_lines > _MOST_GARBAGE_LINES)
                return
        self._garbage_lines = 0


def _is_reply(message: Json) -> bool:
    return "result" in message or "error" in message


def _reply(message: Json) -> Reply:
    if message.get("error") is None:
        return Reply(table_at(message, "result"))
    error = table_at(message, "error")
    code = error.get("code")
    data = error.get("data")
    said = (text_at(error, "message"), text_at(data, "details"), text_at(data, "message"))
    return Reply(
        code=code if isinstance(code, int) else _INTERNAL_ERROR, said=": ".join(filter(None, said))
    )
