"""Structured logs: readable on a terminal, JSON lines elsewhere, and without secrets in either."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TextIO, cast

import msgspec
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.redaction import Redactor

_MOST_LINES_WAITING = 20_000
_GATHER = 0.05
_FLUSH_DEADLINE = 0.5


def _logger(sink: object, level: str, redact: Redactor, *last: Processor) -> FilteringBoundLogger:
    def strike_secrets(_: object, __: str, event: EventDict) -> EventDict:
        return {key: redact(v) if isinstance(v, str) else v for key, v in event.items()}

    logger = structlog.wrap_logger(
        sink,
        processors=[strike_secrets, *last],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    return cast(FilteringBoundLogger, logger.bind())


def change_level(log: FilteringBoundLogger, old: str, new: str) -> None:
    """structlog has a class for each level. A logger of any other class is a program's own."""
    if type(log) is structlog.make_filtering_bound_logger(old):
        log.__class__ = structlog.make_filtering_bound_logger(new)


def embedded_logger(level: str, redact: Redactor) -> FilteringBoundLogger:
    """Writes to the standard library's "turnkeeper" logger, which the host program configures."""
    render = structlog.processors.LogfmtRenderer(key_order=["event"])
    return _logger(logging.getLogger("turnkeeper"), level, redact, render)


@contextmanager
def process_logger(level: str, redact: Redactor) -> Iterator[FilteringBoundLogger]:
    """Writes to standard error, and takes in what libraries log."""
    writer = _Writer(sys.stderr)
    render = structlog.dev.ConsoleRenderer(sort_keys=False) if sys.stderr.isatty() else _as_json
    log = _logger(writer, level, redact, _stamp, render)
    relay = _Relay(log)
    logging.getLogger().addHandler(relay)
    try:
        yield log
    finally:
        logging.getLogger().removeHandler(relay)
        writer.close()


def _stamp(_: object, level: str, event: EventDict) -> EventDict:
    return {"timestamp": datetime.now(UTC).isoformat("T", "milliseconds"), "level": level, **event}


def _as_json(_: object, __: str, event: EventDict) -> str:
    return msgspec.json.encode(event, enc_hook=str).decode()


class _Relay(logging.Handler):
    def __init__(self, log: FilteringBoundLogger) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        # Later lines, like the text of an exception, may quote a request.
        first_line = record.getMessage().partition("\n")[0].encode(errors="replace").decode()
        fields: dict[str, Any] = {"logger": record.name}
        if record.exc_info and record.exc_info[1]:
            fields |= error_fields(record.exc_info[1])
        self._log.log(min(max(record.levelno // 10, 1), 4) * 10, first_line, **fields)


class _Writer:
    """Writes from a thread, so that a reader who has stalled costs old lines, never the loop."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines: deque[str] = deque(maxlen=_MOST_LINES_WAITING)
        self._pending = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="turnkeeper-log", daemon=True)
        self._thread.start()

    def info(self, line: str) -> None:
        self._lines.append(line)
        if not self._pending.is_set():
            self._pending.set()

    debug = warning = error = info

    def close(self) -> None:
        self._closed = True
        self._pending.set()
        self._thread.join(_FLUSH_DEADLINE)

    def _run(self) -> None:
        while not self._closed or self._lines:
            self._pending.wait()
            if not self._closed:
                self._pending.clear()
            lines = [self._lines.popleft() + "\n" for _ in range(len(self._lines))]
            with suppress(OSError, ValueError):  # The reader has gone.
                self._stream.write("".join(lines))
                self._stream.flush()
            time.sleep(_GATHER)
