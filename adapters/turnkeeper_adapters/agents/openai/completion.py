"""Reading a chat completion, and judging whether it is whole. No I/O."""

from typing import Any

from turnkeeper import (
    AgentError,
    AgentUnavailable,
    Alive,
    CutOff,
    Text,
    Usage,
    is_blank,
    well_formed,
)
from turnkeeper_adapters.agents.failures import bounded, refused, unusable
from turnkeeper_adapters.agents.openai.thinking import ThinkingFilter
from turnkeeper_adapters.agents.refusals import Meaning, Said, loggable, read_refusal
from turnkeeper_adapters.agents.usage import usage_in

_CUTS: dict[Meaning | None, CutOff] = {
    Meaning.OUT_OF_TOKENS: CutOff(),
    Meaning.FILTERED: CutOff("filter"),
}
# Not in OpenAI's API: how other servers end an answer that they gave up on.
_GAVE_UP = ("abort", "error", "insufficient_system_resource")


class Completion:
    """Takes the chunks of a stream, or one unstreamed response."""

    def __init__(self) -> None:
        self.finish_reason = ""
        self.usage: list[Usage] = []
        """The latest, since some servers send a running total with every chunk."""
        self._thinking = ThinkingFilter()
        self._has_text = False
        self._has_output = False

    def read(self, chunk: object) -> Text | Alive | None:
        """None for a chunk in which the model produced nothing: servers send those as pings."""
        if not isinstance(chunk, dict):
            raise unusable("it is not a chat completion")
        self.count(chunk)
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._failure("the agent reported an error", read_refusal(chunk))
        choice = _first_choice(chunk)
        if choice.get("error"):
            raise self._failure("the agent reported an error", read_refusal(choice))
        self.finish_reason = str(choice.get("finish_reason") or "")
        message = choice.get("delta") or choice.get("message") or {}
        content = _text_of(message)
        if text := self._thinking.feed(content):
            return self._text(text)
        # Reasoning and a server's own tool calls go by many names.
        produced = (value for key, value in message.items() if key != "role")
        if any(value.strip() if isinstance(value, str) else value for value in produced):
            self._has_output = True
            return Alive()
        return None

    def count(self, chunk: object) -> None:
        if isinstance(chunk, dict):
            self.usage = usage_in(chunk.get("usage")) or self.usage

    def end(self) -> list[Text | CutOff]:
        """The rest, and what the user must be told of the answer. Raises if there is no answer."""
        rest = [self._text(held)] if (held := self._thinking.end()) else []
        # Gemini adds the filter's name: "content_filter: PROHIBITED_CONTENT".
        said = Said(codes=loggable(self.finish_reason.partition(":")[0]))
        if self.finish_reason in _GAVE_UP:
            raise self._failure("the model gave up mid-answer", said)
        if not self._has_text:
            raise self._failure("the model returned no text", said)
        if self.finish_reason != "stop" and (cut := _CUTS.get(said.meaning)):
            return [*rest, cut]
        return [*rest]

    def _text(self, text: str) -> Text:
        self._has_output = True
        self._has_text = self._has_text or not is_blank(text)
        return Text(well_formed(text))

    def _failure(self, what: str, said: Said) -> AgentError | AgentUnavailable:
        code = next(iter(said.codes), said.status)
        failure = refused(said, f"{what} ({code})" if code else what, retry=True, taken=False)
        return bounded(failure) if self._has_output else failure


def _first_choice(chunk: dict[str, Any]) -> dict[str, Any]:
    choices = chunk.get("choices") or []
    if not isinstance(choices, list) or not all(isinstance(choice, dict) for choice in choices):
        raise unusable('"choices" is not a list of objects')
    return next((choice for choice in choices if not choice.get("index")), {})


def _text_of(message: object) -> str:
    if not isinstance(message, dict):
        raise unusable("a choice holds no message")
    match message.get("content") or message.get("refusal") or "":
        case str(text):
            return text
        case list(parts):
            return "".join(map(_text_of_part, parts))
        case _:
            raise unusable('"content" is not text')


def _text_of_part(part: object) -> str:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case _:
            return ""
