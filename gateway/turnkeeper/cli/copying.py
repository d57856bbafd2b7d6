"""What `backup` and `restore` share: their progress, their failures and their report."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import asdict

from turnkeeper.cli.display import counted, progress
from turnkeeper.cli.terminal import Failure
from turnkeeper.operator.backup import Progress
from turnkeeper.store.backup.archive import Summary
from turnkeeper.store.backup.records import BackupError


@contextmanager
def at_work(if_interrupted: Callable[[], str]) -> Iterator[Progress]:
    """With a progress bar. SIGTERM is taken like Ctrl-C, so that nothing is left behind."""
    try:
        with ExitStack() as stack:
            with suppress(ValueError):  # Only the main thread has signals.
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, before)
            yield stack.enter_context(progress())
    except BackupError as error:
        raise Failure(str(error), advice=error.fix) from None
    except KeyboardInterrupt:
        raise Failure("interrupted", advice=if_interrupted()) from None


def contents(summary: Summary) -> str:
    messages, sessions = counted(summary.messages, "message"), counted(summary.sessions, "session")
    return f"{messages} ({summary.open} open) and {sessions}"


def facts(file: Path, size: int, format_number: int, summary: Summary) -> dict[str, object]:
    return {"file": str(file), "bytes": size, "format": format_number, **asdict(summary)}
