"""An interrupt as questions in the chat, and their decisions as its resume value."""

import asyncio
from typing import Any

from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.prompts import DENIED, worded

_STOCK_DESCRIPTION = "Tool execution requires approval"


async def resume_value(attempt: Attempt, key: str, value: object) -> object:
    """The first two shapes are those of HumanInTheLoopMiddleware."""
    match value:
        case {"action_requests": [*actions], "review_configs": _}:
            asked = (_decision(attempt, f"{key}.{n}", each) for n, each in enumerate(actions))
            return {"decisions": await asyncio.gather(*asked)}
        case {"type": "tool_approval", "name": _, "args": _}:
            return await _decision(attempt, key, value)
    return await attempt.approve(key, worded(value))


async def _decision(attempt: Attempt, key: str, action: Any) -> dict[str, str]:
    question = f"{action['name']} {worded(action['args'])}"
    description = action.get("description")
    if description and not description.startswith(_STOCK_DESCRIPTION):
        question = f"{question}\n{description}"
    if await attempt.approve(key, question):
        return {"type": "approve"}
    return {"type": "reject", "message": DENIED}
