"""The look that the commands share. Every string passes through `styled`, and stays text."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress import Progress
from rich.status import Status
from rich.table import Table
from rich.text import Text

from turnkeeper.cli.terminal import printable
from turnkeeper.operator.reports import MessageReport

GOOD, BAD, DOUBTFUL, BUSY, QUIET = "green", "red", "yellow", "cyan", "dim"
_MARKS = {GOOD: "✓", BAD: "✗", DOUBTFUL: "!", BUSY: "…"}
_COLOURS = {
    "ok": GOOD,
    "answered": GOOD,
    "silent": GOOD,
    "handled": GOOD,
    "edit": GOOD,
    "deletion": GOOD,
    "failed": BAD,
    "undeliverable": BAD,
    "down": BAD,
    "lost": BAD,
    "repeated": BAD,
    "queued": BUSY,
    "in_flight": BUSY,
    "delivering": BUSY,
    "open": BUSY,
    "starting": BUSY,
}


def new_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def one_line(text: str, style: str = "") -> Text:
    """As much as fits."""
    line = styled(" ".join(text[:500].split()), style)
    line.no_wrap, line.overflow = True, "ellipsis"
    return line


def mark(state: str) -> Text:
    colour = _COLOURS.get(state, DOUBTFUL)
    return styled(_MARKS[colour], colour)


def badge(state: str) -> Text:
    """An outcome, a state or a health status, readable without its colour."""
    word = styled(state.replace("_", " "), f"bold {_COLOURS.get(state, DOUBTFUL)}")
    return Text.assemble(mark(state), " ", word)


def grid(*rows: tuple[RenderableType, ...]) -> Table:
    """Columns without lines. The last takes what is left of the width, and wraps."""
    table = Table.grid(padding=(0, 2), expand=True)
    for _ in range(len(rows[0]) - 1):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold", ratio=1)
    for row in rows:
        table.add_row(*row)
    return table


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2))


def say(state: str, sentence: str) -> None:
    new_console().print(Text.assemble(mark(state), " ", styled(sentence)))


def suggest(*words: str) -> None:
    """A command to copy, which is therefore never broken across lines."""
    command = styled("  " + shlex.join(["turnkeeper", *words]), "bold")
    new_console().print(command, soft_wrap=True)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def age(since: float) -> str:
    return span(time.time() - since)


def span(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def show_list(reports: list[MessageReport]) -> None:
    """Each message's key, unbroken so that it can be copied, and below it what it said."""
    console = new_console()
    for report in reports:
        waited = styled(f"  {age(report.received_at)} ago", QUIET)
        line = Text.assemble("  ", badge(report.standing), "  ", styled(report.key), waited)
        console.print(line, soft_wrap=True)
        text = report.edited_text or report.text
        why = report.waiting.summary if report.waiting else report.explanation
        queued = "A retry is queued." if report.is_retry_queued else None
        for detail in filter(None, (text and f"{report.user}: “{text}”", why, queued)):
            console.print(Padding(one_line(detail, QUIET), (0, 0, 0, 4)))


def waiting(label: str) -> Status:
    """A spinner, on a terminal only, that leaves nothing behind."""
    return Console(stderr=True).status(styled(label))


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """A bar, on a terminal only, and the function that says what is being done, and how much."""
    console = Console(stderr=True)

    def show(doing: str, done: int, total: int | None) -> None:
        if not bars.tasks or bars.tasks[0].description != doing:
            for task in bars.task_ids:
                bars.remove_task(task)
            bars.add_task(doing, total=total)
        bars.update(bars.task_ids[0], completed=done, total=total)

    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        yield show
