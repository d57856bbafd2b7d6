"""Telling the gateway's commands from other words."""

import re

from turnkeeper import Command

_NAME = re.compile(rf"({'|'.join(Command)})(?!\S)", re.IGNORECASE)


def starts_with_command(text: str, marks: str = "/") -> bool:
    """`marks` has each character that may stand before the command's name."""
    return text.startswith(tuple(marks)) and _NAME.match(text, 1) is not None
