"""What `backup` and `restore` share: their progress, their failures and their report."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import asdict
from rich.console import Console
from rich.progress import Progress as Bars

from turnkeeper.cli.display import counted
from turnkeeper.cli.terminal import Failure
from turnkeeper.operator.backup import Progress
from turnkeeper.store.backup.archive import Summary
from turnkeeper.store.backup.records import BackupError


@contextmanager
def at_work(if_interrupted: Callable[[], str]) -> Iterator[Progress]:
    """A bar, on a terminal only, that leaves nothing behind."""
    console = Console(stderr=True)
    bars = Bars(console=console, transient=True, disable=not console.is_terminal)

    def show(doing: str, done: int, total: int | None) -> None:
        if not bars.tasks or bars.tasks[0].description != doing:
            for task in bars.task_ids:
                bars.remove_task(task)
            bars.add_task(doing, total=total)
        bars.update(bars.task_ids[0], completed=done, total=total)

    try:
        with ExitStack() as stack:
            with suppress(ValueError):  # Only the main thread has signals.
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, before)
            stack.enter_context(bars)
            yield show
    except BackupError as error:
        raise Failure(str(error), advice=error.fix) from None
    except KeyboardInterrupt:
        raise Failure("interrupted", advice=if_interrupted()) from None


def contents(summary: Summary) -> str:
    messages, sessions = counted(summary.messages, "message"), counted(summary.sessions, "session")
    return f"{messages} ({summary.open} open) and {sessions}"


def facts(file: Path, size: int, format_number: int, summary: Summary) -> dict[str, object]:
    return {"file": str(file), "bytes": size, "format": format_number, **asdict(summary)}
