"""`turnkeeper`, with the agent's port wrapped to wait where no agent or platform can hold a turn.

A new turn whose text begins with one of the two points waits there until the file `go` exists.
"""

import asyncio
import json
import sys
from contextlib import aclosing
from pathlib import Path

from turnkeeper import Bound, Tool
from turnkeeper.cli import main
from turnkeeper_adapters.agents.acp import AcpAgent

MARKED = "marked but not sent"
BOUND = "bound but not prompted"

_run = AcpAgent.run


def _log(event):
    sys.stdout.write(json.dumps({"event": event}) + "\n")
    sys.stdout.flush()


async def _pause(request, point):
    if request.mode == "new" and request.text.startswith(point):
        _log(f"paused: {request.text}")
        while not await asyncio.to_thread(Path("go").exists):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def _run_with_pauses(agent, request):
    await _pause(request, MARKED)
    async with aclosing(_run(agent, request)) as events:
        async for event in events:
            yield event
            if isinstance(event, Bound):
                await _pause(request, BOUND)
            elif isinstance(event, Tool):
                _log(f"stored a tool: {request.text}")


if __name__ == "__main__":
    AcpAgent.run = _run_with_pauses
    main()
