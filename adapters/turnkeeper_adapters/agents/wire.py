"""The answers and events of the http agent, which the python agent shares."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentUnavailable,
    Alive,
    Ask,
    Attachable,
    Buttons,
    Committed,
    File,
    Say,
    Silent,
    Step,
    Text,
    Tool,
    Usage,
    Work,
    is_blank,
    well_formed,
)
from turnkeeper_adapters.agents.buttons import Warn, buttons_in, choices_in
from turnkeeper_adapters.agents.failures import bounded, refused, unusable
from turnkeeper_adapters.agents.refusals import Meaning, Said, as_detail, as_status, loggable
from turnkeeper_adapters.agents.usage import usage_in

_SIGNALS: dict[str, Callable[[], AgentEvent]] = {
    "attachable": Attachable,
    "committed": Committed,
    "silent": Silent,
}


class Done(NamedTuple):
    last_events: list[Buttons | Usage]


def read_answer(answer: object, warn: Warn) -> list[AgentEvent]:
    """The events that a whole `{"text": …, "attachments": […], "buttons": […]}` stands for."""
    fields = answer if isinstance(answer, dict) else {}
    buttons = buttons_in(fields, warn)
    if not (buttons or "text" in fields or "attachments" in fields):
        raise unusable('it is not an object with "text" or "attachments"')
    text = _string(fields, "text", default="")
    files = fields.get("attachments") or ()
    if not isinstance(files, list | tuple):
        raise unusable('"attachments" is not a list')
    events: list[AgentEvent] = [Text(text)] if text else []
    return [*usage_in(fields.get("usage")), *events, *map(read_file, files), *buttons]


def read_event(event: object, warn: Warn) -> AgentEvent | Done:
    """One event of a stream. An `error` event is raised."""
    if not isinstance(event, dict):
        raise unusable("an event is not an object")
    match _string(event, "type"):
        case "text":
            return Text(_string(event, "text"))
        case "buttons" | "usage" | "done" as kind:
            return _read_extras(kind, event, warn)
        case "file":
            return read_file(event)
        case "tool" | "work" as kind:
            activity = Tool if kind == "tool" else Work
            return activity(_id(event), _string(event, "title", default=""), _status(event))
        case "approval":
            return _read_ask(event)
        case "step" if "key" in event:  # Without, it is an agent's own event of the same name.
            return Step(_id(event, "key"), event.get("result"), _string(event, "name", default=""))
        case "say" if "text" in event:
            key = None if event.get("key") is None else _id(event, "key")
            return Say(_string(event, "text"), key, choices_in(event, warn))
        case "error":
            raise _reported(event)
        case kind:
            return _SIGNALS.get(kind, Alive)()


def read_file(file: object) -> File:
    if isinstance(file, File):
        file = {"name": file.name, "media_type": file.media_type, "data": file.data}
    if not isinstance(file, dict):
        raise unusable("an attachment is not an object")
    return File(
        _string(file, "name"),
        _string(file, "media_type", default="application/octet-stream"),
        _bytes(file.get("data")),
    )


def _read_extras(kind: str, event: dict[str, Any], warn: Warn) -> AgentEvent | Done:
    """Buttons and tokens come in an event of their own, or with the last one."""
    if kind == "done":
        return Done([*usage_in(event.get("usage")), *buttons_in(event, warn)])
    found = buttons_in(event, warn) if kind == "buttons" else usage_in(event.get("usage", event))
    return found[0] if found else Alive()


def _reported(event: dict[str, Any]) -> AgentError | AgentUnavailable:
    code, reason = event.get("code"), "the agent reported an error"
    said = Said(as_detail(str(event.get("message") or "")), loggable(code), as_status(code))
    # Only the agent knows that it is safe to run again, so its words alone never bring that about.
    if said.meaning is Meaning.OVERLOADED and said._replace(message="").meaning is None:
        return AgentError(reason, detail=said.message)
    failure = refused(said, reason, retry=False)
    return failure if isinstance(failure, AgentUnavailable) else bounded(failure)


def _read_ask(event: dict[str, Any]) -> Ask:
    text = _string(event, "text")
    if is_blank(text):
        raise unusable('an approval\'s "text" is blank, so nobody could tell what they approve')
    return Ask(_id(event), text, event.get("lasting") is True)


def _id(event: dict[str, Any], key: str = "id") -> str:
    return str(event[key]) if type(event.get(key)) is int else _string(event, key)


def _status(event: dict[str, Any]) -> Literal["running", "done"]:
    match _string(event, "status", default="running"):
        case "running":
            return "running"
        case "done":
            return "done"
        case _:
            raise unusable('"status" is neither "running" nor "done"')


def _string(fields: dict[str, Any], key: str, default: str | None = None) -> str:
    value = fields.get(key)
    if isinstance(value, str):
        # A subclass, such as the request's own `Prompt`, cannot be stored.
        return well_formed(str.__str__(value))
    if value is None and default is not None:
        return default
    raise unusable(f'"{key}" is missing' if value is None else f'"{key}" is not a string')


def _bytes(data: object) -> bytes:
    if isinstance(data, bytes | bytearray):
        return bytes(data)
    if not isinstance(data, str):
        raise unusable('a file has no "data"')
    try:
        return b64decode("".join(data.split()), validate=True)  # Some encoders wrap their lines.
    except ValueError:
        raise unusable('a file\'s "data" is not base64') from None
