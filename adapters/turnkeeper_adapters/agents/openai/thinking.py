"""Keeping out of the answer the reasoning that some servers leave at its start. No I/O."""

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
_MOST_HELD = 200


class ThinkingFilter:
    """Takes content that is cut anywhere. Once the answer has begun, a tag is part of it."""

    def __init__(self) -> None:
        self._held = ""
        self._closing_tag = ""
        self._has_thought = False
        self._is_answering = False

    def feed(self, content: str) -> str:
        """What is now known to belong to the answer."""
        if self._is_answering:
            return content
        text, at = self._held + content, 0
        while True:
            if tag := self._closing_tag:
                if (end := text.find(tag, at)) < 0:
                    self._held = text[at:][-len(tag) :]
                    return ""
                at, self._closing_tag, self._has_thought = end + len(tag), "", True
            start = next((n for n in range(at, len(text)) if not text[n].isspace()), len(text))
            if not (tag := next((tag for tag in _TAGS if text.startswith(tag, start)), "")):
                break
            at, self._closing_tag = start + len(tag), _TAGS[tag]
        rest = text[start:]
        answer = rest if self._has_thought else text
        if any(tag.startswith(rest) for tag in _TAGS):
            self._held = answer[-_MOST_HELD:]
            return ""
        self._held, self._is_answering = "", True
        return answer

    def end(self) -> str:
        """What looked like the start of a tag, and was the whole answer."""
        return "" if self._closing_tag else self._held
