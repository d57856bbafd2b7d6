"""What a refusal means, whichever agent brought it and however its server words it. No I/O."""

import re
from collections.abc import Container
from enum import Enum, auto
from typing import NamedTuple

from turnkeeper import well_formed

_DETAIL_CHARS = 2000
# With no digit, space or dash, a code is neither a key nor a sentence from the chat.
_LOGGABLE_CODE = re.compile(r"[A-Za-z_]{1,48}")


class Meaning(Enum):
    BAD_SETTING = auto()
    NO_QUOTA = auto()
    OVERLOADED = auto()
    TOO_LARGE = auto()
    UNREADABLE_FILE = auto()
    FILTERED = auto()
    OUT_OF_TOKENS = auto()


class _Row(NamedTuple):
    """It fits a refusal that has any one of its statuses, codes or wordings."""

    meaning: Meaning
    statuses: Container[int] = ()
    codes: str = ""
    wordings: tuple[str, ...] = ()
    unless: Container[int] = ()


# The first row that fits decides.
_TABLE = (
    _Row(
        Meaning.BAD_SETTING,
        statuses=(401,),
        codes="invalid_api_key model_not_found DeploymentNotFound unsupported_parameter",
        wordings=("api key not valid", "incorrect api key"),
    ),
    # Not by "exceeded your current quota", which Gemini says of a limit that ends in a minute.
    _Row(
        Meaning.NO_QUOTA,
        statuses=(402,),
        codes="insufficient_quota billing_error payment_required",
        wordings=("credit balance is too low",),
    ),
    # OpenAI answers 429 to a request that no minute's allowance would ever admit.
    _Row(Meaning.TOO_LARGE, statuses=(413,), wordings=("request too large",)),
    # Any other rate limit passes, though it may speak of tokens and of shorter prompts.
    _Row(Meaning.OVERLOADED, statuses=(429, 503, 529)),
    _Row(
        Meaning.TOO_LARGE,
        codes="context_length_exceeded exceed_context_size_error payload_too_large string_too_long",
        wordings=(
            r"maximum (context|prompt|input) length",
            r"(prompt|input) is too long",
            r"(exceed|longer than|larger than|greater than).{0,40}context (length|size|window|lim)",
            r"context[ _](length|window)[ _]exceed",
            r"token count.{0,40}exceeds",
            r"(entity|payload) too large",
            r"reduce the length of the messages",
        ),
    ),
    _Row(
        Meaning.FILTERED,
        codes="content_filter content_policy_violation refusal",
        wordings=("content management policy", "input was flagged", "violating our usage policy"),
    ),
    _Row(Meaning.OUT_OF_TOKENS, codes="length max_tokens_exceeded"),
    _Row(
        Meaning.UNREADABLE_FILE,
        statuses=(415,),
        codes="invalid_image image_too_large image_too_small unsupported_image_format",
        wordings=(
            r"(image|audio|file) input is not supported",
            r"support (image|audio|file) input",
            r"invalid message format",
        ),
    ),
    # A complaint about the request may quote it, and anybody can write "overloaded".
    _Row(
        Meaning.OVERLOADED,
        statuses=(502,),
        codes="overloaded overloaded_error provider_overloaded rate_limit_error"
        " rate_limit_exceeded insufficient_system_resource",
        wordings=("overloaded", "rate limit (exceeded|reached)", "too many requests"),
        unless=range(300, 500),
    ),
)


class Said(NamedTuple):
    """A refusal, in the terms that every protocol has some of."""

    message: str = ""
    codes: tuple[str, ...] = ()
    """Each is safe to log."""
    status: int = 0
    """An HTTP status, also where it came as the code of an error. 0 if there is none."""

    @property
    def meaning(self) -> Meaning | None:
        return next((row.meaning for row in _TABLE if self._fits(row)), None)

    def _fits(self, row: _Row) -> bool:
        return self.status not in row.unless and (
            self.status in row.statuses
            or any(code in self.codes for code in row.codes.split())
            or any(re.search(words, self.message, re.IGNORECASE) for words in row.wordings)
        )


def as_detail(said: str | bytes) -> str:
    """An agent's own words, made fit to store."""
    text = said.decode(errors="replace") if isinstance(said, bytes) else said
    return well_formed(text.strip()[:_DETAIL_CHARS])


def read_refusal(body: object) -> Said:
    """Takes `{"error": {…}}`, `{"error": "…"}`, the inner object alone, or Gemini's list of one."""
    if isinstance(body, list) and len(body) == 1:
        [body] = body
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return Said(as_detail(str(error)))
    # OpenRouter keeps there what the model's own provider said.
    more = found if isinstance(found := error.get("metadata"), dict) else {}
    words = (error.get("message") or error, more.get("raw"))
    code = error.get("code")
    return Said(
        as_detail(": ".join(map(str, filter(None, words)))),
        loggable(code, error.get("type"), more.get("error_type")),
        as_status(code),
    )


def loggable(*codes: object) -> tuple[str, ...]:
    return tuple(code for code in codes if isinstance(code, str) and _LOGGABLE_CODE.fullmatch(code))


def as_status(code: object) -> int:
    return int(str(code)) if re.fullmatch("[45][0-9][0-9]", str(code)) else 0
