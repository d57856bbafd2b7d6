"""From a file, as people save it, to plain data with its `${NAME}`s filled in."""

import io
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from turnkeeper.config.errors import ConfigError

_LARGEST_FILE = 1024**2
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_ERROR_LINE = re.compile(r"at line (\d+)")


def read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"not valid TOML: {error}{_hint(text, str(error))}") from None
    except RecursionError:
        raise ConfigError("not valid TOML: it is nested too deeply") from None


def _hint(text: str, error: str) -> str:
    found = _ERROR_LINE.search(error)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return '; replace the curly quotes with straight ones (")'
    if "\u00a0" in line:
        return "; replace the no-break space with a plain one"
    return '; put text in quotes, like key = "value"' if "Invalid value" in error else ""


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path.name}: {error.strerror}") from None
    if len(data) > _LARGEST_FILE:
        raise ConfigError(f"{path.name} is larger than the limit of 1 MB")
    try:
        text = data.decode(json.detect_encoding(data))  # Windows may save it as UTF-16.
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} of {path.name} is not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def environment(folder: Path) -> dict[str, str]:
    """The process's environment, over that of a `.env` in `folder`."""
    dotenv = folder / ".env"
    saved = dotenv_values(stream=io.StringIO(_read_text(dotenv))) if dotenv.is_file() else {}
    return {**{name: value for name, value in saved.items() if value is not None}, **os.environ}


def expand(value: Any, variables: Mapping[str, str], key: str = "") -> Any:
    """Fill in `${NAME}` and `${NAME:-default}`. It is done after parsing, so values stay text."""
    if isinstance(value, dict):
        return {
            name: expand(item, variables, f"{key}.{name}" if key else name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [expand(item, variables, key) for item in value]
    if not isinstance(value, str):
        return value

    def fill(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if default is not None:
            return variables.get(name) or str(default)
        if name not in variables:
            raise ConfigError(
                f"{key}: the variable {name} is not set; export it, or put it in a .env file"
                " beside the config"
            )
        return variables[name]

    return _VARIABLE.sub(fill, value)
