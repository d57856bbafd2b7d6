"""The answer to `/health`: what works, what does not, why, and the fix. No secret or chat text."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from turnkeeper.core.record.timeline import Label
from turnkeeper.core.text.notices import rough_duration
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.ports.store import StoreUnavailable, Tally

_DEADLINE = 2
_LONGEST_DELIVERY = 900
_LABELS = [label.value for label in Label]
STORE_FIXES = {
    "sqlite": "Check that the disk has room, and that this user can write the file in state_dir.",
    "redis": "Check that Redis is running and takes writes, and the URL in store.",
}
_FIXES = {
    "adapter": "Check the platform, and the settings under [adapters.{}], which `turnkeeper doctor`"
    " tries.",
    "agent": "Check the agent, and the settings under [agents.{}]. `turnkeeper why` shows what it"
    " said, and once it is back, `turnkeeper retry --all` runs what failed.",
    "output": "Look at the agent. `turnkeeper status` lists the turns. Each ends at"
    " turns.work_timeout, or by `turnkeeper stop`.",
    "slot": "Raise max_concurrent, under [turns] or the agent, or limits.memory if they have files."
    " Or add a replica.",
    "delivery": "`turnkeeper status` lists the answers, and `turnkeeper why` shows what the"
    " platform said.",
    "draining": "None is needed: it is shutting down.",
}
_WAITS = {"output": "had nothing but pings from", "slot": "waited to be sent to"}


async def health(engine: Engine) -> dict[str, Any]:
    context = engine.context
    tallies, outage = await _tallies(engine)
    outage = outage or context.replica.problem
    store = {
        **_part("down" if outage else "ok", outage and context.redact(outage)),
        "kind": context.store.kind,
        "durability": engine.durability.level,
        "findings": engine.durability.findings,
    }
    adapters = {name: _adapter(engine, channel) for name, channel in engine.channels.items()}
    troubles = {name: _agent_problem(name, line) for name, line in engine.agents.items()}
    agents = {
        name: _part("down", problem.cause) if problem else _part("ok", None)
        for name, problem in troubles.items()
    }
    now = context.replica.clock.now()
    ages = {label: now - each.oldest for label, each in tallies.items() if each.oldest is not None}
    problems = [
        *_failing(engine, store, adapters),
        *filter(None, troubles.values()),
        *_stuck(engine, ages.get(Label.DELIVERING, 0)),
        *context.problems.current(),
    ]
    causes = [f"{each.subject}: {each.cause}" for each in problems]
    if context.replica.stage is not Stage.RUNNING:
        problems.append(Problem("draining", "gateway", "it is draining", _FIXES["draining"]))
        causes.append("the gateway is draining")
    oldest = ages.get(Label.IN_FLIGHT)
    return {
        "status": "down" if outage else "degraded" if problems else "ok",
        "causes": causes,
        "problems": list(map(asdict, problems)),
        "replica": context.replica.id,
        "peers": context.replica.peers,
        "store": store,
        "adapters": adapters,
        "agents": agents,
        "turns": {
            **{label: tallies[label].count if tallies else None for label in _LABELS},
            "oldest_open_seconds": None if oldest is None else round(max(oldest, 0), 3),
        },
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
    for work, trouble in (("sends", channel.sending), ("downloads", channel.downloading)):
        if not cause and trouble.reason:
            status, cause = "degraded", f"{work} are failing: {trouble.reason}"
    return {**_part(status, cause), "last_receive_seconds": since}


def _agent_problem(name: str, line: AgentLine) -> Problem | None:
    reason, since = line.answering.reason, line.answering.since
    if line.host and line.host.problem:
        return replace(line.host.problem, since=since)
    fix = _FIXES["agent"].format(name)
    return Problem("agent", f"agent {name}", reason, fix, since) if reason else None


def _failing(engine: Engine, store: dict[str, Any], adapters: dict[str, Any]) -> Iterator[Problem]:
    replica = engine.context.replica
    if store["cause"]:
        fix = engine.context.redact(replica.store_fix) or STORE_FIXES.get(store["kind"], "")
        since = replica.watch.failing_since if replica.watch.failure else None
        yield Problem("store", "store", store["cause"], fix, since)
    for name, part in adapters.items():
        if cause := part["cause"]:
            fix, since = _FIXES["adapter"].format(name), _failing_since(engine, name)
            yield Problem("adapter", f"adapter {name}", cause, fix, since)


def _failing_since(engine: Engine, adapter: str) -> float | None:
    channel, listener = engine.channels[adapter], engine.listeners.get(adapter)
    if listener and listener.problem:
        return listener.down_since
    return next((it.since for it in (channel.sending, channel.downloading) if it.reason), None)


def _stuck(engine: Engine, longest_delivery: float) -> Iterator[Problem]:
    stuck = Counter(filter(None, (runner.stuck_on for runner in engine.scheduler.runners)))
    for (wait, agent), count in sorted(stuck.items()):
        cause = f"{count} {_WAITS[wait]} the agent {agent} for longer than idle_timeout"
        yield Problem("stuck", "stuck turns", cause, _FIXES[wait])
    if longest_delivery > _LONGEST_DELIVERY:
        cause = f"the oldest has waited {rough_duration(longest_delivery)} to be delivered"
        yield Problem("stuck", "stuck answers", cause, _FIXES["delivery"])


async def _tallies(engine: Engine) -> tuple[Mapping[str, Tally], str | None]:
    try:
        async with asyncio.timeout(_DEADLINE):
            return await engine.context.store.tally(_LABELS), None
    except StoreUnavailable as error:
        return {}, str(error)
    except TimeoutError:
        return {}, f"no answer within {_DEADLINE} s"
