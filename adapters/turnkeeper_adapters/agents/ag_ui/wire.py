"""Reading AG-UI's objects, which are kept as the JSON that they came as. No I/O."""

import json
import re
from contextlib import suppress
from typing import Any, TypeAlias
from uuid import NAMESPACE_URL, uuid5

from turnkeeper import AgentError, AgentUnavailable, BadInput, Usage, parse_json, well_formed
from turnkeeper_adapters.agents.failures import Misfit, refused, unusable
from turnkeeper_adapters.agents.prompts import worded
from turnkeeper_adapters.agents.refusals import Said, as_detail, as_status, loggable

Json: TypeAlias = dict[str, Any]

_DEPTH = 64
# Servers pass on their model's refusal as the text of an exception.
_STATUS_IN_WORDS = re.compile(r"(?:status_code|Error code): (\d{3})\b")
_CODES_IN_WORDS = re.compile(r"""["'](?:code|type)["']: ?["'](\w+)["']""")


def make_id(*parts: object) -> str:
    """A UUID, which some servers insist on."""
    return str(uuid5(NAMESPACE_URL, f"turnkeeper:{json.dumps(parts)}"))


def at(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *path: str) -> str:
    return well_formed(found) if isinstance(found := at(value, *path), str) else ""


def required(value: Json, key: str) -> str:
    if not (found := text_at(value, key)):
        raise unusable(f'it is not AG-UI ("{key}" is missing)')
    return found


def as_text(value: object) -> str:
    return well_formed(worded(value))


def parsed(text: str) -> Any:
    """What it holds if it is JSON, or else itself."""
    with suppress(BadInput):
        return parse_json(text, _DEPTH)
    return text


def storable(value: object) -> Any:
    """A copy without halves of surrogate pairs."""
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))


def usage_of(event: object) -> list[Usage]:
    """The end of a run has a count for each of its models, also if it failed."""
    counts = at(event, "usage")
    if at(event, "type") not in ("RUN_FINISHED", "RUN_ERROR") or not isinstance(counts, list):
        return []
    return [Usage(at(each, "inputTokens"), at(each, "outputTokens")) for each in counts]


def run_error(event: Json) -> AgentError | AgentUnavailable:
    words, code = as_detail(text_at(event, "message")), event.get("code")
    found = _STATUS_IN_WORDS.search(words)
    status = as_status(code) or as_status(found and found[1])
    codes = loggable(code, *_CODES_IN_WORDS.findall(words))
    # A 401 here is about the server's key for its model, and not about ours.
    said = Said(words, codes, 0 if status == 401 else status)
    reason = "the agent's run ended with an error"
    return refused(said, reason, retry=False) if said.meaning else Misfit(reason, detail=words)
