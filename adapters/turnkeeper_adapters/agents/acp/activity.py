"""A session's live updates as events, and what they leave open: tools, work and questions."""

import mimetypes
import secrets
from base64 import b64decode
from collections.abc import Callable

from msgspec import Struct

from turnkeeper import Alive, Ask, File, Text, Tool, Work
from turnkeeper_adapters.agents.acp.feed import Feed, Gap
from turnkeeper_adapters.agents.acp.question import Description, title_of
from turnkeeper_adapters.agents.acp.wire import CANCELLED, Json, RequestId, table_at, text_at

_MOST_OPEN = 200
_LONGEST_ID = 200


class _Call(Struct, frozen=True):
    description: Description = Description()
    is_reported: bool = True
    """False if only a permission request named it, and so its end may never be reported."""

    @property
    def title(self) -> str:
        return self.description.title

    def updated(self, update: Json) -> "_Call":
        if _has_ended(update):  # Nobody will be asked about it, and its output may be large.
            return _Call(Description(title_of(update) or self.title))
        return _Call(self.description.updated(update))


class _Question(Struct, frozen=True):
    request_id: RequestId
    options: object
    tool_id: str
    title: str


class Activity:
    def __init__(self, feed: Feed, answer: Callable[[RequestId, Json], None]) -> None:
        self.was_denied = False
        """Something in this turn was refused permission."""
        self._feed = feed
        self._answer = answer
        self._tools: dict[str, _Call] = {}
        self._work: dict[str, _Call] = {}
        self._questions: dict[str, _Question] = {}
        self._message_id = ""

    @property
    def is_mid_step(self) -> bool:
        return bool(self._questions) or any(call.is_reported for call in self._tools.values())

    @property
    def has_work(self) -> bool:
        return bool(self._work)

    def take(self, update: Json, *, muted: bool) -> bool:
        """True if it is activity, and not metadata. `muted` lets only news of work through."""
        kind, tool_id = update.get("sessionUpdate"), _tool_id(update)
        is_tool = kind in ("tool_call", "tool_call_update")
        if is_tool and tool_id in self._work:
            if _has_ended(update):
                self._end_call(tool_id)
        elif muted:
            return False
        elif kind == "tool_call" or (is_tool and tool_id in self._tools):
            self._take_tool(tool_id, update)
        elif kind == "agent_message_chunk":
            return self._take_chunk(update)
        elif kind == "agent_thought_chunk":
            self._feed.put(Alive())
        else:
            return False
        return True

    def ask(self, request_id: RequestId, params: Json) -> None:
        if len(self._questions) >= _MOST_OPEN:
            self._answer(request_id, CANCELLED)
            return
        tool = table_at(params, "toolCall")
        tool_id = _tool_id(tool)
        # A request may give only the id of a call that was described earlier.
        known = self._tools.get(tool_id) or self._work.get(tool_id) or _Call()
        call = known.description.updated(tool)
        ask_id = secrets.token_hex(8)  # The agent's own ids repeat after a restart.
        self._questions[ask_id] = _Question(request_id, params.get("options"), tool_id, call.title)
        self._feed.put(Ask(ask_id, call.question()))

    def decide(self, ask_id: str, *, approved: bool) -> None:
        if (question := self._questions.pop(ask_id, None)) is None:
            return
        self._answer(question.request_id, _chosen_option(question.options, approved=approved))
        self._feed.put(Alive())
        self._feed.put(Gap())
        tool_id = question.tool_id
        if not approved:
            self.was_denied = True
            self._end_call(tool_id)  # Not every agent reports that.
        elif tool_id not in self._tools | self._work and len(self._tools) < _MOST_OPEN:
            self._tools[tool_id] = _Call(Description(question.title), is_reported=False)
            self._feed.put(Tool(tool_id, question.title))

    def finish_turn(self) -> None:
        """Tools that are still running go on as background work."""
        self._withdraw_questions()
        for tool_id, call in self._tools.items():
            if call.is_reported and len(self._work) < _MOST_OPEN:
                self._work[tool_id] = call
                self._feed.put(Work(tool_id, call.title))
        self._tools.clear()

    def abandon_turn(self) -> None:
        self._tools.clear()
        self._withdraw_questions()

    def _withdraw_questions(self) -> None:
        while self._questions:
            _, question = self._questions.popitem()
            self._answer(question.request_id, CANCELLED)
            self._end_call(question.tool_id)

    def _take_tool(self, tool_id: str, update: Json) -> None:
        known = self._tools.get(tool_id)
        call = (known or _Call()).updated(update)
        if known is None:
            self._feed.put(Gap())
        if _has_ended(update):
            self._tools.pop(tool_id, None)
            self._feed.put(Tool(tool_id, call.title, "done"))
        elif known or len(self._tools) < _MOST_OPEN:
            self._tools[tool_id] = call
            is_news = known is None or known.title != call.title
            self._feed.put(Tool(tool_id, call.title) if is_news else Alive())

    def _end_call(self, tool_id: str) -> None:
        if call := self._tools.pop(tool_id, None):
            self._feed.put(Tool(tool_id, call.title, "done"))
        elif call := self._work.pop(tool_id, None):
            self._feed.put(Work(tool_id, call.title, "done"))

    def _take_chunk(self, update: Json) -> bool:
        if (piece := _piece(table_at(update, "content"))) is None:
            return False
        message_id = text_at(update, "messageId")
        if message_id and self._message_id not in ("", message_id):
            self._feed.put(Gap())
        self._message_id = message_id
        self._feed.put(piece)
        return True


def _tool_id(update: Json) -> str:
    return text_at(update, "toolCallId")[:_LONGEST_ID]


def _has_ended(update: Json) -> bool:
    return update.get("status") in ("completed", "failed", "cancelled")


def _piece(content: Json) -> Text | File | None:
    match content:
        case {"type": "text", "text": str(text)} if text:
            return Text(text)  # As it is: the other half of an emoji may be in the next chunk.
        case {"type": "resource_link", "uri": str(uri)}:
            return Text(uri)
        case {"type": "resource", "resource": {"text": str(text)}}:
            return Text(text)
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return _file(kind, text_at(content, "mimeType"), data)
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return _file("file", text_at(resource, "mimeType"), data)
    return None


def _file(stem: str, media_type: str, data: str) -> File | Text:
    name = stem + (mimetypes.guess_extension(media_type) or "")
    try:
        return File(name, media_type or "application/octet-stream", b64decode(data))
    except ValueError:
        return Text(f"[The agent sent {name}, which could not be decoded.]")


def _chosen_option(options: object, *, approved: bool) -> Json:
    """By kind, since ids and order vary. One decision lasts longer only if it has to."""
    verb = "allow" if approved else "reject"
    for kind in (f"{verb}_once", f"{verb}_always"):
        for option in options if isinstance(options, list) else ():
            if text_at(option, "kind") == kind:
                return {"outcome": {"outcome": "selected", "optionId": text_at(option, "optionId")}}
    return CANCELLED
