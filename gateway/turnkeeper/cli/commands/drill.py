"""`turnkeeper drill`: kill a real gateway mid-turn, and show what each message became."""

import asyncio
import signal
import time
from contextlib import nullcontext
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from turnkeeper.cli import display
from turnkeeper.cli.display import QUIET, badge, counted, styled
from turnkeeper.cli.setup import DEFAULT_FILE, ConfigOption
from turnkeeper.cli.terminal import Failure, JsonOption, print_json
from turnkeeper.operator.drill.child import DrillError
from turnkeeper.operator.drill.course import Drill
from turnkeeper.operator.drill.fates import Fate
from turnkeeper.operator.drill.subject import Subject

_ECHO = Subject("echo", {"delay": "1.5s"})
_BROKEN = ("lost", "repeated")
_RECOVERIES = {"replay": "replayed", "continue": "continued", "attach": "re-attached"}


def drill(
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use this agent from the config. It gets real prompts."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long to wait for answers.")
    ] = 120,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Prove recovery: kill a scratch gateway mid-turn, and see every answer."""
    subject = Subject.from_config(config or DEFAULT_FILE, agent) if agent else _ECHO
    console, began = display.new_console(), time.monotonic()

    def tell(news: str) -> None:
        if not as_json:
            console.print(
                Text.assemble((f"{time.monotonic() - began:5.1f} s  ", QUIET), styled(news))
            )

    course = Drill(subject, timeout, tell)
    live = Live(
        get_renderable=lambda: _table(course.fates, is_over=False),
        console=console,
        transient=True,
        refresh_per_second=10,
    )
    try:
        with live if console.is_terminal and not as_json else nullcontext():
            asyncio.run(_until_signalled(course))
    except DrillError as error:
        raise Failure(str(error)) from None
    except asyncio.CancelledError:
        typer.echo("Stopped, and cleaned up.", err=True)
        raise typer.Exit(130) from None
    if as_json:
        print_json(_summary(course, subject))
    else:
        console.print(_table(course.fates, is_over=True), "")
        display.say(*_conclusion(course.fates, timeout))
    if any(fate.verdict in _BROKEN for fate in course.fates):
        raise typer.Exit(1)


async def _until_signalled(course: Drill) -> None:
    running = asyncio.create_task(course.run())

    def stop() -> None:
        if not running.cancelling():  # A second signal must not cut the cleaning up.
            running.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await running


def _table(fates: list[Fate], *, is_over: bool) -> RenderableType:
    titles = ("message", "at the kill", "recovery", "outcome    ", "the chat received")
    rows = [tuple(styled(title, QUIET) for title in titles)]
    for fate in fates:
        if fate.acknowledged:
            rows.append(
                (
                    styled(fate.id),
                    styled((fate.at_kill or "").replace("_", " ")),
                    styled(_RECOVERIES.get(fate.recovery or "", fate.recovery or "")),
                    badge(fate.verdict if is_over else fate.state),
                    display.one_line(["", *fate.notices.values(), *fate.answers.values()][-1]),
                )
            )
    return Group("", display.indented(display.grid(*rows))) if rows[1:] else ""


def _conclusion(fates: list[Fate], timeout: float) -> tuple[str, str]:
    def named(*verdicts: str) -> str:
        return ", ".join(fate.id for fate in fates if fate.verdict in verdicts)

    if lost := named("lost"):
        is_slow = any(fate.report and not fate.report.outcome for fate in fates)
        still = (
            f" within {timeout:g} s. If the agent is only slow, raise --timeout" if is_slow else ""
        )
        return "lost", f"Lost: {lost} got neither an answer nor a reason{still}."
    if repeated := named("repeated"):
        return "repeated", f"Answered more than once: {repeated}."
    if unanswered := named("failed", "parked"):
        return "parked", f"Nothing was lost, but {unanswered} got a reason and no answer."
    if cut := sum(fate.was_cut for fate in fates):
        kept = f"None of the {len(fates)} messages was lost or answered twice."
        return "ok", f"The kill cut {counted(cut, 'turn')}. {kept}"
    return "unproven", (
        "Nothing was lost, but the agent was too quick to be caught mid-turn,"
        " so its recovery was not tested."
    )


def _summary(course: Drill, subject: Subject) -> dict[str, object]:
    fates = course.fates
    return {
        "agent": subject.name,
        "cut": sum(fate.was_cut for fate in fates),
        "lost": sum(fate.verdict == "lost" for fate in fates),
        "repeated": sum(fate.verdict == "repeated" for fate in fates),
        "restart_seconds": course.restart_seconds,
        "messages": [
            {
                "id": fate.id,
                "chat": fate.chat,
                "at_kill": fate.at_kill,
                "recovery": fate.recovery,
                "outcome": fate.verdict,
                "answers": list(fate.answers.values()),
                "notices": list(fate.notices.values()),
            }
            for fate in fates
        ],
    }
