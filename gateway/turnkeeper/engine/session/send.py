"""Rendering an answer, sending one part, and saying in the core's terms how that went."""

import asyncio
import sys

from msgspec.structs import replace

from turnkeeper.core.events import SendResult, Sent
from turnkeeper.core.policy import Policy
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.replies import Part, Piece, ReplyKind
from turnkeeper.core.record.session import Delivery
from turnkeeper.core.rules.outbox import UNANSWERED_WAITS
from turnkeeper.core.text import parts
from turnkeeper.core.text.prompts import is_blank
from turnkeeper.engine import files
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.engine.trouble import FADES_AFTER, RETRIED_WITHIN
from turnkeeper.ports.chat import (
    ChatClosed,
    Outgoing,
    PlatformError,
    Rejected,
    TryLater,
    Unconfirmed,
)
from turnkeeper.ports.store import Store

PREVIEW_DEADLINE = 10


async def render_pieces(policy: Policy, markdown: str) -> tuple[Piece, ...] | None:
    """The text in the platform's dialect, or None if it is to go as it is."""
    limit = parts.room(policy)
    if limit is None and policy.traits.dialect == "html":
        limit = sys.maxsize
    if limit is None or is_blank(markdown):
        return None
    return await asyncio.to_thread(_render, policy, markdown, limit)


async def rendered(context: Context, policy: Policy, markdown: str) -> tuple[Piece, ...] | None:
    try:
        return await render_pieces(policy, markdown)
    except Exception as error:  # noqa: BLE001 - plain text is better than no answer
        context.log.error("rendering crashed; sending plain text", **error_fields(error))
        return None


def _render(policy: Policy, markdown: str, limit: int) -> tuple[Piece, ...]:
    from turnkeeper.markup import render  # Slow to import, and not every gateway needs it.

    return tuple(render(markdown, policy.traits.dialect, limit, policy.traits.measure))


async def outgoing(
    store: Store, route: Route, kind: ReplyKind, part: Part, receipt: str = ""
) -> Outgoing:
    return Outgoing(
        id=part.id,
        route=route,
        kind=kind,
        text=part.text,
        rich=part.rich,
        reply_to=part.reply_to,
        files=(await files.load(store, part.files))[1] if part.files else (),
        buttons=part.buttons,
        receipt=receipt,
        user=part.user,
    )


async def send(context: Context, channel: Channel, route: Route, delivery: Delivery) -> Sent:
    """Send the first part of a delivery."""
    part = delivery.parts[0]
    ready = await outgoing(context.store, route, delivery.kind, part, parts.receipt(delivery))
    if len(ready.files) < len(part.files):
        return Sent(part.id, SendResult.REJECTED, "a file is no longer stored")
    await context.replica.lease_held()
    if delivery.kind != "preview":  # Which has waited for its turn.
        channel.pacer.spend(route)
    is_cosmetic = part.replaces is not None or delivery.kind == "preview"
    deadline, began = channel.policy.traits.send_deadline, steady()
    try:
        async with asyncio.timeout(min(deadline, PREVIEW_DEADLINE) if is_cosmetic else deadline):
            message_id = await _show(context, channel, delivery, ready)
    except PlatformError as error:
        failure = error
    except TimeoutError:
        failure = Unconfirmed("the send took too long")
    except Exception as error:  # noqa: BLE001 - a faulty adapter costs one send
        context.log.error("send crashed", adapter=channel.name, **error_fields(error))
        failure = Unconfirmed(f"the adapter raised {type(error).__name__}")
    else:
        channel.sending.worked(route.chat)
        if len(delivery.parts) == 1 and delivery.kind != "preview":
            waited = context.replica.clock.now() - delivery.queued_at
            context.metrics.delivery_latency[channel.name].observe(waited)
        return Sent(part.id, SendResult.ACCEPTED, message_id=message_id)
    reason = context.redact(failure.reason)
    wait = failure.retry_after if isinstance(failure, TryLater) else None
    if isinstance(failure, Rejected):
        work = route.chat if isinstance(failure, ChatClosed) else part.id
        channel.sending.failed(route.chat, work, reason, FADES_AFTER)
        report_lack(context, channel, failure.reason, failure.fix)
    elif not is_cosmetic:
        pause = max(UNANSWERED_WAITS[: delivery.unanswered + 1]) if wait is None else wait
        # In view until the next try is over, which may take as long as this one.
        channel.sending.is_out(route.chat, reason, RETRIED_WITHIN + pause + steady() - began)
    return Sent(part.id, _result(failure), reason, wait)


def report_lack(context: Context, channel: Channel, reason: str, fix: str) -> None:
    """Show what only the operator can cure, though other sends succeed."""
    if fix:
        problem = Problem("adapter", f"adapter {channel.name}", context.redact(reason), fix)
        context.problems.report(problem.subject, problem, FADES_AFTER)


async def _show(
    context: Context, channel: Channel, delivery: Delivery, part: Outgoing
) -> str | None:
    if preview := delivery.parts[0].replaces:
        return await _finish_preview(channel, preview, part)
    if parts.may_repeat(delivery, channel.policy):
        return await _send_again(context, channel, delivery, part)
    return await channel.adapter.send(part)


async def _finish_preview(channel: Channel, message_id: str, part: Outgoing) -> str:
    if channel.edits is None:
        raise Rejected("this adapter cannot edit messages")
    if part.text:
        await channel.edits.edit(message_id, part)
    else:
        await channel.edits.delete(part.route, message_id)
    return message_id


async def _send_again(
    context: Context, channel: Channel, delivery: Delivery, part: Outgoing
) -> str | None:
    """After an unknown send: look for the part, and label it only if there is no telling."""
    if channel.looks_up:
        try:
            found = await channel.looks_up.find(part, delivery.first_sent_at)
        except Rejected as error:
            report_lack(context, channel, error.reason, error.fix)
        except Unconfirmed as error:
            raise TryLater(error.reason) from None  # A look-up that fails is not a send.
        else:
            return found or await channel.adapter.send(part)
    if delivery.kind == "preview":
        raise Rejected("a preview is not worth a repeat")
    text = parts.labelled(delivery.parts[0], channel.policy.in_language(delivery.language)).text
    return await channel.adapter.send(replace(part, text=text, rich=None))


def _result(failure: PlatformError) -> SendResult:
    match failure:
        case TryLater():
            return SendResult.LATER
        case ChatClosed():
            return SendResult.CHAT_CLOSED
        case Rejected():
            return SendResult.REJECTED
        case Unconfirmed(responded=True):
            return SendResult.SERVER_ERROR
    return SendResult.NO_RESPONSE
