"""`turnkeeper why`: what became of a message, and what to do about it."""

import asyncio
import time
from datetime import datetime
from typing import Annotated, NamedTuple

import typer
from rich.text import Text

from turnkeeper.cli import display
from turnkeeper.cli.access import find_messages, find_site
from turnkeeper.cli.display import QUIET, styled
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, identifier, print_json
from turnkeeper.core.record.timeline import RETRIABLE, Happening, Outcome
from turnkeeper.operator.reports import MessageReport, QuotedMaterial, Tokens
from turnkeeper.operator.waits import Wait

_LONGEST_EXCERPT = 300
_LONGEST_TIMELINE = 30
_STEP_STYLES = {
    Happening.INTERRUPTED: display.DOUBTFUL,
    Happening.DEFERRED: display.DOUBTFUL,
    Happening.REBOUND: display.DOUBTFUL,
    Happening.AGENT_ERROR: display.BAD,
    Happening.SEND_FAILED: display.BAD,
    Happening.RECOVERED: display.BUSY,
    Happening.RETRIED: display.BUSY,
    Happening.CLOSED: "bold",
}
_RAISE_RATE = "To let each sender write more, raise rate under [adapters.{adapter}]."
_AFTER_REFUSAL = {
    "too_fast": _RAISE_RATE,
    "still_too_fast": _RAISE_RATE,
    "not_allowed": "To let them in, add {user} to allow under [adapters.{adapter}], and reload.",
    "not_addressed": "In a group the bot answers a mention, a command, or a reply to it.",
    "encrypted": "Ask them to write in a room that is not encrypted.",
    "too_long": "To take longer messages, raise text under [limits].",
    "too_many_files": "To take more files, raise attachments under [limits].",
    "inbox_full": "To let more messages wait, raise max_queued under [turns].",
}
_NO_MATCH = """
That can mean:
  - It never reached the gateway. Platforms hold messages while it is down, and
    `turnkeeper status` shows whether each adapter is receiving.
  - A webhook request was malformed, unauthorised or past the rate, which
    stores nothing.
  - It ended more than {days:.3g} days ago and has expired, or its chat was erased.
  - It is in another store than this one, {store}.
  - The platform knows it by another id. Try the chat's or the user's."""


class _Row(NamedTuple):
    at: float
    words: str
    style: str
    detail: str | None


def why(
    query: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            callback=identifier,
            help="A message's key, or the id of a message, chat or user. chat:7 means one kind.",
        ),
    ],
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="The most messages to show.")
    ] = 10,
    outcome: Annotated[
        Outcome | None, typer.Option(metavar="NAME", help="Only those that ended so: failed, say.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten no text or timeline.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Show what became of a message, or of a chat's or user's latest ones."""
    site = find_site(config, store)
    found = asyncio.run(find_messages(site, query, limit + 1, outcome))
    if as_json:
        print_json([report.model_dump(mode="json") for report in found[:limit]])
    if not found and outcome:
        raise Failure(f"no message with the id {query}, or of such a chat or user, is {outcome}")
    if not found:
        meanings = _NO_MATCH.format(days=site.config.turns.retention / 86400, store=site.store_name)
        raise Failure(f"no message, chat or user has the id {query}", advice=meanings)
    if as_json:
        return
    console = display.new_console()
    if len(found) > limit:
        console.print(styled(f"The latest {limit}; --limit shows more.\n", QUIET))
    for number, report in enumerate(reversed(found[:limit])):
        if number:
            console.print()
            console.rule(style=QUIET)
        _show(report, full)


def _show(report: MessageReport, full: bool) -> None:
    console = display.new_console()
    verdict = styled(f": {report.explanation}" if report.explanation else "")
    console.print(Text.assemble(display.badge(report.standing), verdict), "", sep="\n")
    facts = [(styled(name, QUIET), styled(value)) for name, value in _facts(report, full) if value]
    console.print(display.indented(display.grid(*facts)))
    if report.timeline:
        console.print()
        console.print(display.indented(display.grid(*_timeline(report, full))))
    if report.steps:
        console.print(styled("\nSteps", "bold"))
        console.print(display.indented(display.grid(*_agent_steps(report, full))))
    if advice := _advice(report):
        sentence, *command = advice
        console.print(styled(f"\n{sentence}"))
        if command:
            display.suggest(*command)


def _facts(report: MessageReport, full: bool) -> list[tuple[str, str]]:
    thread = f", thread {report.thread}" if report.thread else ""
    received = datetime.fromtimestamp(report.received_at).astimezone()
    again = f"delivered {display.counted(report.duplicates, 'more time')}, and ignored"
    user = report.user or ("somebody" if report.is_change else "nobody")
    text = _excerpt(report.text, full)
    return [
        ("message", report.key),
        ("changes", report.about or ""),
        ("from", f"{user} in chat {report.chat}{thread}, on {report.adapter}"),
        ("received", f"{received:%Y-%m-%d %H:%M:%S %Z}, {display.age(report.received_at)} ago"),
        ("pressed", text or "a button") if report.kind == "press" else ("text", text),
        ("edited to", _excerpt(report.edited_text or "", full)),
        ("files", ", ".join(report.attachments)),
        *[(each.summary, _quote(each, full)) for each in report.quoted],
        ("repeats", again if report.duplicates else ""),
        ("tokens", _tokens(report.tokens) if report.tokens else ""),
        *(_wait(report.waiting) if report.waiting else ()),
    ]


def _tokens(tokens: Tokens) -> str:
    lines = [f"{tokens.input:,} in, {tokens.output:,} out"]
    if any(each.is_repeat for each in tokens.attempts):
        for each in tokens.attempts:
            kind = ", a repeat" if each.is_repeat else ""
            lines.append(f"attempt {each.attempt}{kind}: {each.input:,} in, {each.output:,} out")
    return "\n".join(lines)


def _wait(wait: Wait) -> list[tuple[str, str]]:
    def ahead(moment: float | None) -> str:
        return f"in {display.span(moment - time.time())}" if moment else ""

    return [
        ("waiting", wait.summary),
        ("behind", wait.behind or ""),
        ("last sign", f"{display.age(wait.last_sign_at)} ago" if wait.last_sign_at else ""),
        ("next try", ahead(wait.next_try_at)),
        ("deadline", f"{ahead(wait.deadline)}, if nothing changes" if wait.deadline else ""),
    ]


def _quote(quote: QuotedMaterial, full: bool) -> str:
    author = "the bot" if quote.by_bot else quote.author
    files = f"[{', '.join(quote.attachments)}]" if quote.attachments else ""
    text = quote.text and f"“{_excerpt(quote.text, full)}”"
    return " ".join(filter(None, (author and f"{author}:", text, files)))


def _timeline(report: MessageReport, full: bool) -> list[tuple[Text, Text]]:
    rows = [
        _Row(
            it.at,
            it.summary,
            _STEP_STYLES.get(it.event, ""),
            it.text and f"“{_excerpt(it.text, full)}”",
        )
        for it in report.timeline
    ]
    return _timed(rows, full)


def _agent_steps(report: MessageReport, full: bool) -> list[tuple[Text, Text]]:
    rows = [
        _Row(
            it.at,
            it.wording,
            "" if it.done and not it.failure else display.DOUBTFUL,
            it.summary and _excerpt(it.summary, full),
        )
        for it in report.steps
    ]
    return _timed(rows, full)


def _timed(steps: list[_Row], full: bool) -> list[tuple[Text, Text]]:
    days = {datetime.fromtimestamp(step.at).date() for step in steps}
    clock = "%H:%M:%S" if len(days) == 1 else "%m-%d %H:%M:%S"
    rows, half = [_row(step, clock) for step in steps], _LONGEST_TIMELINE // 2
    if not full and len(rows) > _LONGEST_TIMELINE + 1:
        gap = f"… {len(rows) - 2 * half} more steps; --full shows them"
        rows[half:-half] = [(Text(), styled(gap, QUIET))]
    return rows


def _row(step: _Row, clock: str) -> tuple[Text, Text]:
    what = Text.assemble(styled(step.words, step.style))
    if step.detail:
        what.append(styled(f"\n{step.detail}", QUIET))
    return styled(datetime.fromtimestamp(step.at).strftime(clock), QUIET), what


def _excerpt(text: str, full: bool) -> str:
    if full:
        return text
    words = " ".join(text.split())
    return words if len(words) <= _LONGEST_EXCERPT else words[:_LONGEST_EXCERPT] + "…"


def _advice(report: MessageReport) -> tuple[str, ...]:
    """A sentence, then the words of any command that it leads to."""
    if report.is_change:
        return ("To see its message:", "why", report.about) if report.about else ()
    if report.is_retry_queued:
        return "A retry is queued. To see what it waits for:", "status"
    if report.outcome is Outcome.UNDELIVERABLE:
        return "The answer is stored. To send it again:", "retry", report.key
    if report.outcome in RETRIABLE:
        return "To run it again, the user can send /retry, or you can:", "retry", report.key
    if report.outcome is Outcome.REFUSED:
        if report.reason == "unpaired":
            return "To see the codes that are waiting:", "pair"
        fix = _AFTER_REFUSAL.get(report.reason or "")
        return (fix.format(user=report.user, adapter=report.adapter),) if fix else ()
    return _while_open(report.key, report.waiting) if report.waiting else ()


def _while_open(key: str, wait: Wait) -> tuple[str, ...]:
    if wait.on == "outage":
        return "It goes on by itself once the agent is back. To check the agent:", "doctor"
    if wait.on == "platform" and wait.deadline:
        return "The gateway keeps trying to send it. To check the platform:", "doctor"
    if wait.behind:
        return "To see what is ahead of it:", "why", wait.behind
    if wait.on in ("agent", "tool", "approval"):
        return "To end it and tell its sender, so that the chat can go on:", "stop", key
    return "It is stored, and goes on whenever the gateway runs. To check that:", "status"
