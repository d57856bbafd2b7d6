"""Translating what Slack delivers. Nothing here raises: a field of the wrong type is missing."""

import re
from hashlib import sha256

from turnkeeper import Command, Deleted, Edited, Inbound, Unreadable
from turnkeeper_adapters.chat.slack import blocks, quotes
from turnkeeper_adapters.chat.slack.api import Bot
from turnkeeper_adapters.chat.slack.stamps import time_of, timestamp
from turnkeeper_adapters.chat.slack.text import Names, mentions, readable
from turnkeeper_adapters.kit import Json, child, children, string

_COMMANDS = {f"/{command}" for command in Command}
_USUAL_NAME = "/turnkeeper"
_ONLY_A_COMMAND = re.compile(
    rf"{'|'.join(Command)}|(approve|deny|retry) [0-9a-f]{{6}}", re.IGNORECASE
)
_WRITTEN = {"", "bot_message", "file_share", "me_message", "thread_broadcast"}
_SYSTEM_USERS = {"USLACKBOT", "USLACK"}


def is_written(message: Json) -> bool:
    """Whether somebody wrote it, as opposed to an edit or a notice."""
    return string(message, "subtype") in _WRITTEN


def is_from_a_bot(message: Json) -> bool:
    return bool(string(message, "bot_id")) or string(message, "user") in _SYSTEM_USERS


def is_direct(channel: str) -> bool:
    # Mentions, presses and history have no channel_type, so the id has to tell.
    return channel.startswith("D")


def calls_on(message: Json, bot: Bot) -> bool:
    return mentions(string(message, "text"), bot) or string(message, "parent_user_id") == bot.user


def parent_of(message: Json) -> str | None:
    """The thread that a message is a reply in. A parent names itself once it has replies."""
    thread = timestamp(message, "thread_ts")
    return thread if thread and thread != timestamp(message) else None


def message_in(payload: Json) -> Json:
    """The message event that a delivery holds, if it holds one."""
    event = child(payload, "event")
    is_message = string(event, "type") in ("message", "app_mention")
    return event if is_message and string(event, "channel") and timestamp(event) else {}


def translate(message: Json, channel: str, bot: Bot, names: Names) -> Inbound | Unreadable | None:
    """A message, live or from history. None for the bot's own.

    A mention comes as two events. Both give the same item here, so the second is a repeat.
    """
    if bot.wrote(message) and is_written(message):
        return None
    ts, user = timestamp(message), string(message, "user") or string(message, "bot_id")
    if not (is_written(message) and user and ts):
        reason = "a service message, or one of an unknown kind"
        return Unreadable(id=f"notice-{ts}", chat=channel, scope=bot.user, reason=reason)

    text, direct = readable(blocks.shown(message), bot, names), is_direct(channel)
    return Inbound(
        id=ts,
        chat=channel,
        scope=bot.user,
        thread=parent_of(message) or (None if direct else ts),
        user=user,
        from_bot=is_from_a_bot(message),
        text=text,
        attachments=quotes.files_in(message),
        in_group=not direct,
        addressed=direct or calls_on(message, bot) or _is_command(text),
        context=quotes.forwards_in(message, bot, names),
        sent_at=time_of(ts),
    )


def is_change(event: Json) -> bool:
    is_edited_mention = string(event, "type") == "app_mention" and "edited" in event
    return is_edited_mention or string(event, "subtype") in ("message_changed", "message_deleted")


def subject_of(event: Json) -> Json:
    """The message as an event leaves it."""
    return child(event, "message") or event


def change(event: Json, bot: Bot) -> Edited | Deleted | Unreadable | None:
    """None where a bot's message has changed, or nothing that its writer put there."""
    channel, after = string(event, "channel"), subject_of(event)
    before = child(event, "previous_message")
    if bot.wrote(before) or bot.wrote(after):
        return None
    # A message with replies leaves a tombstone for them to hang from.
    is_tombstone = string(after, "subtype") == "tombstone"
    if gone := timestamp(after) if is_tombstone else timestamp(event, "deleted_ts"):
        return Deleted(id=gone, chat=channel, scope=bot.user)
    if is_from_a_bot(after) or (_own(before) == _own(after) if before else "edited" not in after):
        return None
    if not isinstance(message := translate(after, channel, bot, {}), Inbound):
        return message
    # Only a `message_changed` event has a time of its own.
    if not (at := timestamp(child(event, "edited") if after is event else event)):
        reason = "an edit without a time"
        return Unreadable(id=f"edit-{message.id}", chat=channel, scope=bot.user, reason=reason)
    return Edited(id=at, message=message, at=time_of(at))


def _own(message: Json) -> tuple[object, ...]:
    """What only its writer changes. Slack itself adds link previews, pins and counts of replies."""
    files = [file.ref for file in quotes.files_in(message)]
    return string(message, "text"), files, child(message, "edited")


def interaction(payload: Json, bot: Bot, own_name: str | None = None) -> Inbound | Unreadable:
    """A delivery that holds no message: a press, a slash command, or something unknown."""
    if (
        item := _press(payload, bot)
        or _stop(payload, bot)
        or _slash_command(payload, bot, own_name)
    ):
        return item
    digest = sha256(ascii(payload).encode()).hexdigest()[:20]
    reason = "an event of an unknown kind"
    if is_channel_command(payload):
        reason = "a slash command in a channel, where it cannot name a thread"
    elif payload.get("type") == "app_rate_limited":
        reason = "Slack is dropping events, past its hourly limit"
    return Unreadable(id=string(payload, "event_id") or digest, scope=bot.user, reason=reason)


def is_channel_command(payload: Json) -> bool:
    return "command" in payload and not is_direct(string(payload, "channel_id"))


def _press(payload: Json, bot: Bot) -> Inbound | None:
    action = next(iter(children(payload, "actions")), {})
    channel, user = string(child(payload, "channel"), "id"), child(payload, "user")
    pressed_at, command = string(action, "action_ts"), string(action, "value")
    is_ours = _is_command(command) or command.startswith("/choose ")
    if not (channel and string(user, "id") and pressed_at and is_ours):
        return None
    return Inbound(
        id=f"press-{pressed_at}",
        chat=channel,
        scope=bot.user,
        thread=parent_of(child(payload, "message")),
        user=string(user, "id"),
        user_name=string(user, "username") or None,
        handle=string(user, "username") or None,
        text=command,
        in_group=not is_direct(channel),
        is_press=True,
        sent_at=time_of(pressed_at),
    )


def _stop(payload: Json, bot: Bot) -> Inbound | None:
    """The button that Slack itself shows beside a stream."""
    event = child(payload, "event")
    channel, user = string(event, "channel"), string(event, "user")
    thread, pressed_at = timestamp(event, "thread_ts"), string(event, "event_ts")
    if not (event.get("type") == "agent_session_stopped" and channel and user and pressed_at):
        return None
    return Inbound(
        id=f"press-{pressed_at}",
        chat=channel,
        scope=bot.user,
        thread=thread or None,
        user=user,
        text=f"/{Command.STOP}",
        in_group=not is_direct(channel),
        is_press=True,
        sent_at=time_of(pressed_at),
    )


def _slash_command(payload: Json, bot: Bot, own_name: str | None) -> Inbound | None:
    channel, user = string(payload, "channel_id"), string(payload, "user_id")
    trigger = string(payload, "trigger_id")
    if not ("command" in payload and is_direct(channel) and user and trigger):
        return None
    name, words = string(payload, "command"), readable(string(payload, "text"), bot, {})
    return Inbound(
        id=f"command-{trigger}",
        chat=channel,
        scope=bot.user,
        user=user,
        user_name=string(payload, "user_name") or None,
        handle=string(payload, "user_name") or None,
        text=_as_typed(name, words, own_name),
        is_press=True,
    )


def _as_typed(name: str, words: str, own_name: str | None) -> str:
    """Under the gateway's own name "/name stop" says "/stop". Any other command keeps its name."""
    if name.lower() == (own_name or _USUAL_NAME).lower():
        words = words or "help"
        return f"/{words}" if _is_command(f"/{words}") else words
    # Unless the config says, the app may have any name for it.
    if not (own_name or _is_command(name)) and _ONLY_A_COMMAND.fullmatch(words):
        return f"/{words}"
    return f"{name} {words}".rstrip()


def _is_command(text: str) -> bool:
    return "".join(text[:16].lower().split()[:1]) in _COMMANDS
