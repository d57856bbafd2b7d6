"""A delivery as an update for the bot: whose it is, where, and how long it is of use."""

import json
import re
import secrets
from hashlib import sha256

from turnkeeper import Inbound
from turnkeeper_adapters.chat.slack.api import Bot
from turnkeeper_adapters.chat.slack.content import EVENT_TYPE
from turnkeeper_adapters.chat.slack.events import (
    calls_on,
    is_direct,
    is_from_a_bot,
    is_written,
    parent_of,
)
from turnkeeper_adapters.chat.slack.stamps import timestamp
from turnkeeper_adapters.chat.slack.text import mentions
from turnkeeper_adapters.kit import Json, child, children, string

_TRIGGER_LASTS = 3
_RESPONSE_URL_LASTS = 30 * 60
_SUGGESTIONS = {"block_suggestion", "dialog_suggestion"}
_RESPONDED_TO = {"command", "view_submission", "dialog_submission", "interactive_message"}
_UNAWAITED = {"view_closed", "dialog_cancellation"}
_EVEN_IF_OWN = {"member_joined_channel", "member_left_channel"}
_NO_TASK = {"", "assistant_thread_context", EVENT_TYPE}
_INTERACTION_ID = re.compile(r"\w+-(\w+)-[0-9a-f]{16}")


def unpacked(update: str) -> tuple[str, Json]:
    """The id of an update, and its payload."""
    packed = json.loads(update)
    return string(packed, "id"), child(packed, "payload")


def _packed(update_id: str, payload: Json) -> str:
    """Without the verification token, and without a workflow step's, for which the bot's serves."""
    payload = _without(payload, "bot_access_token") | ({"token": ""} if "token" in payload else {})
    if event := child(payload, "event"):
        payload["event"] = _without(event, "bot_access_token")
    return json.dumps({"id": update_id, "payload": payload}, separators=(",", ":"))


def _without(parent: Json, key: str) -> Json:
    return {name: value for name, value in parent.items() if name != key}


def is_interaction(payload: Json) -> bool:
    return "command" in payload or bool(child(payload, "user"))


def kind_of(payload: Json) -> str:
    return "command" if "command" in payload else string(payload, "type")


def asks_for_options(payload: Json) -> bool:
    is_old_menu = kind_of(payload) == "interactive_message" and "actions" not in payload
    return is_old_menu or kind_of(payload) in _SUGGESTIONS


def needs_response(payload: Json) -> bool:
    """Whether Slack shows what the acknowledgement says."""
    return kind_of(payload) in _RESPONDED_TO or asks_for_options(payload)


def needs_ack(payload: Json) -> bool:
    """Whether Slack would show an error if the app ignored it."""
    return kind_of(payload) in ("command", "view_submission", "shortcut", "message_action")


def asker(update_id: str | None) -> str | None:
    """Who made the interaction of this id."""
    found = _INTERACTION_ID.fullmatch(update_id or "")
    return found[1] if found else None


def user_of(parent: Json) -> str:
    return _id(parent, "user")


def channel_of(parent: Json) -> str:
    return _id(parent, "channel")


def thread_of(payload: Json) -> str | None:
    """Of an interaction. A press on an ephemeral message has only the container."""
    return parent_of(child(payload, "message")) or parent_of(child(payload, "container"))


def _id(parent: Json, name: str) -> str:
    return string(parent, name) or string(child(parent, name), "id") or string(parent, f"{name}_id")


def _digest(payload: Json) -> str:
    return sha256(json.dumps(payload, sort_keys=True).encode()).hexdigest()[:16]


def interaction(payload: Json, bot: Bot, channel: str) -> Inbound:
    """Outside any channel, its chat is the user: Slack takes that id for their DM with the app."""
    kind, user, view = kind_of(payload), user_of(payload), child(payload, "view")
    action = next(iter(children(payload, "actions")), {})
    is_query, is_in_view = asks_for_options(payload), kind == "block_actions" and bool(view)
    # The same letters typed again make the same payload, and need their options again.
    update_id = f"{kind}-{user}-{secrets.token_hex(8) if is_query else _digest(payload)}"
    is_awaited = action.get("type") == "button" if is_in_view else kind not in _UNAWAITED
    is_brief = is_query or is_in_view or kind == "shortcut"
    name = string(action, "action_id") or string(view or payload, "callback_id")
    typed = f"{string(payload, 'command')} {string(payload, 'text')}".strip()
    return Inbound(
        id=update_id,
        chat=channel or user,
        scope=bot.user,
        thread=thread_of(payload),
        user=user,
        text=typed or f"[{kind} {name}]",
        in_group=bool(channel) and not is_direct(channel),
        addressed=is_awaited and not is_query,
        update=_packed(update_id, payload),
        expires_in=_TRIGGER_LASTS if is_brief else _RESPONSE_URL_LASTS,
    )


def event(payload: Json, bot: Bot) -> Inbound | None:
    happened = child(payload, "event")
    kind, ts = string(happened, "type"), timestamp(happened)
    inner = (child(happened, key) for key in ("message", "previous_message", "assistant_thread"))
    about = next(filter(None, inner), happened)
    user = user_of(about) or string(about, "bot_id")
    if (user == bot.user or string(about, "bot_id") == bot.id) and _is_an_echo(happened):
        return None
    if user == bot.user:
        user = string(happened, "inviter") or user
    channel = channel_of(happened) or channel_of(about) or channel_of(child(happened, "item"))
    in_group = bool(channel) and not is_direct(channel)
    is_message = kind in ("message", "app_mention") and bool(channel)
    update_id, is_awaited = string(payload, "event_id") or _digest(payload), False
    if is_message and ts and about is happened:
        # By its time, which history has too. A mention is two events, and each passes.
        update_id = ts if kind == "message" else f"mention-{ts}"
        is_a_persons = is_written(happened) and not is_from_a_bot(happened)
        is_awaited = is_a_persons and (not in_group or calls_on(happened, bot))
    return Inbound(
        id=update_id,
        chat=channel or user or string(payload, "team_id"),
        scope=bot.user,
        thread=parent_of(about) or (timestamp(about) if is_message and in_group else "") or None,
        user=user,
        text=string(happened, "text") or f"[{string(happened, 'subtype') or kind}]",
        in_group=in_group,
        addressed=is_awaited,
        update=_packed(update_id, payload),
    )


def _is_an_echo(own: Json) -> bool:
    """Of what the bot did itself. Each edit of a streamed answer would be a turn.

    An app may set itself a task by a message with metadata.
    """
    label = string(child(own, "metadata"), "event_type")
    return string(own, "type") not in _EVEN_IF_OWN and label in _NO_TASK


def as_delivered(message: Json, channel: str, channel_type: str, bot: Bot) -> list[Json]:
    """The payloads in which Slack would have brought a message that history lists."""
    ts = timestamp(message)
    shared = {"subtype": "file_share"} if "files" in message else {}
    base = {**message, "channel": channel, "event_ts": ts}
    events = [{**shared, **base, "type": "message", "channel_type": channel_type}]
    hears_mentions = bot.scopes is None or "app_mentions:read" in bot.scopes
    if hears_mentions and not is_direct(channel) and mentions(string(message, "text"), bot):
        events.append({**base, "type": "app_mention"})
    wrapper = {"type": "event_callback", "team_id": bot.team_id, "event_time": int(float(ts))}
    return [{**wrapper, "event_id": f"Ev{_digest(each)}", "event": each} for each in events]
