"""A config, checked against the world. Nothing is created or changed, and no turn is started."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, SecretStr

from turnkeeper.config import Config
from turnkeeper.config.plugins import Plugin
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.operator.health import STORE_FIXES
from turnkeeper.operator.site import NoHealth, Site
from turnkeeper.operator.stranded import stranded
from turnkeeper.ports.agent import AgentError, AgentInterrupted, AgentSettings, AgentUnavailable
from turnkeeper.ports.chat import AdapterSettings, PlatformError, Rejected
from turnkeeper.ports.lifecycle import Checks, HasLifecycle
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import Store, StoreUnavailable

PLACEHOLDER = "replace-me"
"""How a secret begins that `turnkeeper init` had no value for."""

_CLOSE_DEADLINE = 3


class Finding(BaseModel):
    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    mend: str | None = None


def _ok(subject: str, detail: str) -> Finding:
    return Finding(subject=subject, status="ok", detail=detail)


def _warning(subject: str, detail: str, fix: str) -> Finding:
    return Finding(subject=subject, status="warning", detail=detail, mend=fix)


def _failed(subject: str, detail: str, fix: str) -> Finding:
    return Finding(subject=subject, status="failed", detail=detail, mend=fix)


async def examine(config: Config, engine: Engine, deadline: float) -> list[Finding]:
    """Run every check at once, on an engine that has not started."""
    context, site = engine.context, Site(config, tuple(config.adapters))
    adapters = [
        _part("adapter", name, config.adapters[name], channel.adapter, deadline)
        for name, channel in engine.channels.items()
    ]
    agents = [
        _agent(name, config.agents[name], line, deadline) for name, line in engine.agents.items()
    ]
    own = [_state_dir(site), _store(site, context.store), _port(site)]
    groups = await asyncio.gather(*own, *adapters, *agents, _transcription(engine, deadline))
    findings = [_source(config), *(finding for group in groups for finding in group)]
    # What the running gateway says is left out where a check here has found the same.
    fixes = {finding.mend for finding in findings if finding.subject != "health"}
    findings = [each for each in findings if each.subject != "health" or each.mend not in fixes]
    for finding in findings:
        finding.detail = context.redact(finding.detail)
    return findings


def _source(config: Config) -> Finding:
    if config.source:
        return _ok("config", config.source)
    detail = "there is no file, so this checks what `turnkeeper run` does without one"
    return _warning("config", detail, "Write one with `turnkeeper init`.")


async def _state_dir(site: Site) -> list[Finding]:
    if await asyncio.to_thread(_can_be_written, site.config.state_dir):
        return []
    detail = f"{site.config.state_dir} cannot be written"
    return [_failed("state_dir", detail, "Set state_dir to a folder that this user can write.")]


def _can_be_written(folder: Path) -> bool:
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
    except OSError:
        return False
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


async def _store(site: Site, store: Store) -> list[Finding]:
    if not site.has_store:
        return [_ok("store", f"{site.store_name}, made at the first start"), *await _stranded(site)]
    try:
        await store.open()
        await store.check(thorough=True)
        left_behind = await _stranded(site, store)
        durability = await store.durability()
        left_behind += await _takeover(site, store)
    except SetupError as error:
        return [_failed("store", f"{site.store_name} cannot be used", error.mend)]
    except StoreUnavailable as error:
        fix = error.fix or STORE_FIXES[store.kind]
        return [_failed("store", f"{site.store_name}: {error}", fix)]
    if not durability.findings:
        return [_ok("store", f"{site.store_name}, {durability.level}"), *left_behind]
    findings = [_ok("store", site.store_name)]
    for sentences in durability.findings:
        risk, _, fix = sentences.rpartition(". ")
        findings.append(_warning("durability", risk or fix, fix))
    return findings + left_behind


async def _takeover(site: Site, store: Store) -> list[Finding]:
    recovery = site.config.recovery
    if recovery.takeover_after >= recovery.lease:
        return []
    obstacle = (await store.look_around("doctor", recovery.lease)).obstacle
    risk, _, fix = obstacle.rpartition(". ")
    return [_warning("fast takeover", risk, fix)] if obstacle else []


async def _stranded(site: Site, store: Store | None = None) -> list[Finding]:
    replica = await asyncio.to_thread(StateDir(site.config.state_dir).recorded_replica)
    problems = await stranded(site.config, store, replica)
    return [_failed(each.subject, each.cause, each.fix) for each in problems]


async def _port(site: Site) -> list[Finding]:
    host, port = site.config.server.host, site.config.server.port
    try:
        server = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, host, port, start_serving=False
        )
    except (socket.gaierror, UnicodeError):
        cause = "there is no such host"
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "it is not an address of this machine"
    else:
        server.close()
        return [_ok("port", f"{host} port {port} is free")]
    with suppress(NoHealth):
        if await site.is_home_of(health := await site.health()):
            return [_ok("port", f"this gateway is running at {site.url}"), *_problems(health)]
        cause = "a gateway with another state_dir is there"
    detail = f"cannot listen on {host} port {port}: {cause}"
    return [_failed("port", detail, "Choose another host or port under [server].")]


def _problems(health: dict[str, Any]) -> list[Finding]:
    """Real messages meet what no handshake does."""
    return [
        _failed("health", f"{each['subject']}: {each['cause']}", each["fix"])
        for each in health.get("problems", ())
    ]


async def _agent(
    name: str, plugin: Plugin[AgentSettings], line: AgentLine, deadline: float
) -> list[Finding]:
    findings = await _part("agent", name, plugin, line.agent, deadline)
    if line.host and (problem := line.host.problem):
        return [_failed(problem.subject, problem.cause, problem.fix)]
    return findings


async def _transcription(engine: Engine, deadline: float) -> list[Finding]:
    server = next((channel.transcriber for channel in engine.channels.values()), None)
    if server is None:
        return []
    return [await _handshake("transcription", "[transcription]", server, deadline)]


async def _part(
    kind: str,
    name: str,
    plugin: Plugin[AdapterSettings] | Plugin[AgentSettings],
    part: object,
    deadline: float,
) -> list[Finding]:
    subject, table, settings = f"{kind} {name}", f"[{kind}s.{name}]", plugin.settings
    unfilled = [
        key
        for key, value in settings
        if isinstance(value, SecretStr) and value.get_secret_value().startswith(PLACEHOLDER)
    ]
    if unfilled:
        detail = f"there is only a placeholder for {', '.join(unfilled)}"
        findings = [_failed(subject, detail, "Put the real value in .env, beside the config.")]
    elif isinstance(part, Checks):
        findings = [await _handshake(subject, table, part, deadline)]
    else:
        findings = [_ok(subject, "loaded; it has no credentials or handshake to try")]
    if isinstance(settings, AdapterSettings) and not settings.allow and not settings.pairing:
        fix = f"Under {table}, put user ids in allow, or set pairing = true."
        findings.append(_warning(subject, "nobody is allowed to write", fix))
    return findings


async def _handshake(subject: str, table: str, part: Checks, deadline: float) -> Finding:
    reach = f"Check that it is up, and its address under {table}."
    try:
        async with asyncio.timeout(deadline):
            return _ok(subject, await part.check())
    except TimeoutError:
        fix = f"{reach} If it is only slow, raise --timeout."
        return _failed(subject, f"no answer within {deadline:g} s", fix)
    except AgentUnavailable as error:
        return _failed(subject, error.reason, reach)
    except (PlatformError, AgentError, AgentInterrupted) as error:
        said = f": {error.detail}" if isinstance(error, AgentError) and error.detail else ""
        fix = error.fix if isinstance(error, Rejected) else ""
        return _failed(subject, error.reason + said, fix or f"Check the settings under {table}.")
    except Exception as error:  # noqa: BLE001 - one faulty check must not hide the others
        detail = "its check raised {error} at {at}".format(**error_fields(error))
        return _failed(subject, detail, "Report this to the author of its adapter.")
    finally:
        if isinstance(part, HasLifecycle):
            with suppress(TimeoutError):
                await asyncio.wait_for(part.close(), _CLOSE_DEADLINE)
