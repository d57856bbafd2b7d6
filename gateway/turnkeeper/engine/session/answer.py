"""Gathering an agent's events into an answer, within the limits."""

from turnkeeper.core.policy import Policy
from turnkeeper.core.record.files import File
from turnkeeper.core.record.replies import Choice
from turnkeeper.core.record.session import RunningTool
from turnkeeper.core.text.prompts import is_blank
from turnkeeper.ports.agent import (
    Acted,
    AgentError,
    AgentEvent,
    Buttons,
    Checkpoint,
    Committed,
    CutOff,
    Handle,
    Say,
    Silent,
    Text,
    Tool,
)
from turnkeeper.ports.web import well_formed

_MOST_TOOLS = 50
_LONGEST_TITLE = 200
_MOST_BUTTONS = 50
_LONGEST_VALUE = 1000


def clipped(name: str) -> str:
    return well_formed(name[:_LONGEST_TITLE])


def _checked(choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
    if len(choices) > _MOST_BUTTONS:
        raise AgentError(f"the agent offered more than {_MOST_BUTTONS} buttons")
    if any(is_blank(each.label) for each in choices):
        raise AgentError("the agent offered a button with a blank label")
    if any(len(each.value) > _LONGEST_VALUE for each in choices):
        raise AgentError(f"a button's value is longer than {_LONGEST_VALUE} characters")
    return tuple(
        Choice(clipped(" ".join(it.label.split())), well_formed(it.value)) for it in choices
    )


class Answer:
    def __init__(self, policy: Policy, handle: str | None) -> None:
        self.committed = False
        self.handle = handle
        self.is_delivered = False
        self.said: list[str] = []
        self.checkpoint: bytes | None = None
        self.choices: tuple[Choice, ...] = ()
        self._policy = policy
        self._pieces: list[str] = []
        self._length = 0
        self._files: list[File] = []
        self._silent = False
        self._tools: dict[str, RunningTool] | None = None

    @property
    def tools(self) -> tuple[RunningTool, ...] | None:
        """The tools that are running, or None if this attempt has named none yet."""
        return None if self._tools is None else tuple(self._tools.values())

    def take(self, event: AgentEvent) -> bool:
        """Add an event. True if it changes what recovery would need to know."""
        match event:
            case Text(text):
                self._add_text(text)
            case File():
                self._add_file(event)
            case Silent() | Acted(is_answer=True):
                self._silent, self.is_delivered = True, isinstance(event, Acted)
            case Committed() if not self.committed:
                self.committed = True
                return True
            case Handle(value) if value != self.handle:
                self.handle = value
                return True
            case Checkpoint(data):
                self._set_checkpoint(data)
            case Buttons(choices):
                self.choices = _checked(choices)
            case CutOff(by):
                notice = self._policy.notices["cut_off" if by == "length" else f"cut_off_by_{by}"]
                self._add_text(f"\n\n{notice}" if self._pieces else notice)
            case Tool():
                return self._track(event)
        return False

    def take_say(self, say: Say) -> Say:
        if is_blank(say.text):
            raise AgentError("the agent had something to say, and it was blank")
        if len(say.text) > (limit := self._policy.max_text):
            raise AgentError(f"the agent said more at once than limits.text ({limit})")
        self._count(say.text)
        self.said.append(well_formed(say.text))
        return Say(self.said[-1], say.key, _checked(say.buttons))

    def opening(self, length: int) -> str:
        self._pieces = ["".join(self._pieces)]
        return well_formed(self._pieces[0][:length])

    def whole(self) -> tuple[str, list[File]]:
        text = well_formed("".join(self._pieces))
        if is_blank(text) and not (self._files or self._silent or self.said or self.choices):
            raise AgentError("the agent's answer was empty")
        return text, self._files

    def _count(self, text: str) -> None:
        self._length += len(text)
        if self._length > self._policy.max_answer:
            raise AgentError(f"the answer is longer than limits.answer ({self._policy.max_answer})")

    def _set_checkpoint(self, data: bytes) -> None:
        if len(data) > (limit := self._policy.max_step_data):
            reason = f"the conversation's state is larger than limits.step_data ({limit} bytes)"
            raise AgentError(reason, declined="too_large")
        self.checkpoint = data

    def _add_text(self, text: str) -> None:
        self._count(text)
        if text:
            self._pieces.append(text)

    def _add_file(self, file: File) -> None:
        if len(self._files) >= self._policy.max_attachments:
            raise AgentError(f"the answer has more than {self._policy.max_attachments} files")
        self._files.append(file)

    def _track(self, tool: Tool) -> bool:
        self._tools = tools = self._tools or {}
        if tool.status == "done":
            return tools.pop(tool.id, None) is not None
        known = tools.get(tool.id)
        title = clipped(tool.title) or (known.title if known else "")
        if known or len(tools) < _MOST_TOOLS:
            tools[tool.id] = RunningTool(clipped(tool.id), title)
        return tools.get(tool.id) != known
