"""The answer to `/health`: what works, what does not, and why. No secrets and no chat text."""

import asyncio
from typing import Any

from turnkeeper.core.record.timeline import Label
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.ports.store import StoreUnavailable

_DEADLINE = 2


async def health(engine: Engine) -> dict[str, Any]:
    context = engine.context
    turns, problem = await _turns(engine)
    problem = problem or context.replica.problem
    store = {
        **_part("down" if problem else "ok", problem and context.redact(problem)),
        "kind": context.store.kind,
        "durability": engine.durability.level,
        "findings": engine.durability.findings,
    }
    adapters = {name: _adapter(engine, channel) for name, channel in engine.channels.items()}
    agents = {
        name: _part("down" if line.reaching.reason else "ok", line.reaching.reason)
        for name, line in engine.agents.items()
    }
    parts = {
        "store": store,
        **{f"adapter {name}": part for name, part in adapters.items()},
        **{f"agent {name}": part for name, part in agents.items()},
    }
    causes = [f"{name}: {part['cause']}" for name, part in parts.items() if part["cause"]]
    causes += [f"{each.subject}: {each.cause}" for each in context.problems.current()]
    if context.replica.stage is not Stage.RUNNING:
        causes.append("the gateway is draining")
    return {
        "status": "down" if problem else "degraded" if causes else "ok",
        "causes": causes,
        "replica": context.replica.id,
        "peers": context.replica.peers,
        "store": store,
        "adapters": adapters,
        "agents": agents,
        "turns": turns,
    }


def _part(status: str, cause: str | None) -> dict[str, Any]:
    return {"status": status, "cause": cause}


def _adapter(engine: Engine, channel: Channel) -> dict[str, Any]:
    status, cause, since = "ok", None, None
    if listener := engine.listeners.get(channel.name):
        status, cause = listener.status, listener.problem
        if status == "starting":
            cause = "it has not connected yet"
        if listener.last_beat:
            since = round(steady() - listener.last_beat, 3)
    if not cause and channel.sending.reason:
        status, cause = "degraded", f"sends are failing: {channel.sending.reason}"
    return {**_part(status, cause), "last_receive_seconds": since}


async def _turns(engine: Engine) -> tuple[dict[str, Any], str | None]:
    labels = [label.value for label in Label]
    unknown = dict.fromkeys([*labels, "oldest_open_seconds"])
    try:
        async with asyncio.timeout(_DEADLINE):
            tallies = await engine.context.store.tally(labels)
    except StoreUnavailable as error:
        return unknown, str(error)
    except TimeoutError:
        return unknown, f"no answer within {_DEADLINE} s"
    oldest = tallies[Label.IN_FLIGHT].oldest
    age = None if oldest is None else round(max(engine.context.replica.clock.now() - oldest, 0), 3)
    return {**{label: tallies[label].count for label in labels}, "oldest_open_seconds": age}, None
