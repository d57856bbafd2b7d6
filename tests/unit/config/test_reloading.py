"""Every key is put in one of these groups by whoever adds it."""

from operator import attrgetter
from typing import get_args

import pytest

from tests.e2e.harness import WEBHOOK, merged
from tests.unit.test_docs import page
from turnkeeper import AdapterSettings, AgentSettings, Config
from turnkeeper.config.reloading import (
    NEED_A_RESTART,
    adapter_basis,
    agent_basis,
    as_far_as_it_reloads,
)
from turnkeeper.config.tables import Document

RESTART = {
    "store": "redis://127.0.0.1:2",
    "wait_replicas": 1,
    "namespace": "other",
    "state_dir": "other",
    "server.host": "127.0.0.2",
    "server.port": 1,
    "server.keep_alive": 1,
    "recovery.lease": 1,
    "recovery.takeover_after": 1,
    "turns.retention": 1,
    "limits.stored_files": 1,
    "limits.memory": 1,
}
RELOAD = {
    "server": "admin_token",
    "recovery": "policy max_attempts max_age drain announce",
    "turns": "when_busy idle_timeout work_timeout max_concurrent max_queued",
    "limits": "body text attachment attachments json_depth answer steps step_data waiters",
    "log": "level",
    "transcription": "base_url model api_key language timeout proxy",
}
KEEP_THE_PART = {
    "adapters.api.allow": ["ann"],
    "adapters.api.agent": "default",
    "adapters.api.routes": {"c1": "default"},
    "adapters.api.pairing": True,
    "adapters.api.stream": False,
    "adapters.api.follow_threads": False,
    "adapters.api.greeting": "Hello",
    "adapters.api.rate": "1/m",
    "adapters.api.reaction": "",
    "agents.default.earlier_files": 0,
    "agents.default.max_concurrent": 1,
    "agents.default.approvals": "deny",
    "agents.default.approval_timeout": 1,
}
BUILD_IT_ANEW = {
    "adapters.api.commands": ["stop"],
    "adapters.api.group_context": 1,
    "adapters.api.secret": "another-secret",
    "adapters.api.proxy": "",
    "agents.default.history": 1,
    "agents.default.delay": 1,
    "agents.default.proxy": "",
    "agents.default.host": "http://127.0.0.1:1",
}
BASE = {
    "store": "redis://127.0.0.1:1",
    "agents": {"default": {"type": "echo"}},
    "adapters": {"api": WEBHOOK},
}


def changed(key, value):
    for name in reversed(key.split(".")):
        value = {name: value}
    return Config.from_dict(merged(BASE, value))


def rebuilt(config):
    before = Config.from_dict(BASE)
    bases = {"adapters": (adapter_basis, "api"), "agents": (agent_basis, "default")}
    return [part for part, (of, name) in bases.items() if of(config, name) != of(before, name)]


def test_somebody_has_decided_whether_each_key_reloads():
    keys = {f"adapters.api.{key}" for key in AdapterSettings.model_fields}
    keys |= {f"agents.default.{key}" for key in AgentSettings.model_fields}
    for name, field in Document.model_fields.items():
        kind, *_ = get_args(field.annotation) or [field.annotation]
        keys |= {f"{name}.{key}" for key in getattr(kind, "model_fields", ())} or {name}
    reloading = {f"{table}.{key}" for table, names in RELOAD.items() for key in names.split()}
    decided = {*RESTART, *reloading, *KEEP_THE_PART, *BUILD_IT_ANEW}

    assert keys - decided == {"notices", "agents", "adapters"}
    assert set(RESTART) == set(NEED_A_RESTART)


@pytest.mark.parametrize("key", RESTART)
def test_a_key_that_needs_a_restart_keeps_its_value_and_is_documented(key):
    running = Config.from_dict(BASE)
    config, behind = as_far_as_it_reloads(changed(key, RESTART[key]), running)

    assert (behind, attrgetter(key)(config)) == ((key,), attrgetter(key)(running))
    assert f"`{key}`" in page("configuration.md").partition("## Reload")[2]


@pytest.mark.parametrize(("key", "value"), (KEEP_THE_PART | BUILD_IT_ANEW).items())
def test_a_part_is_built_anew_only_for_a_key_that_it_reads_itself(key, value):
    assert rebuilt(changed(key, value)) == ([key.partition(".")[0]] if key in BUILD_IT_ANEW else [])


def test_the_limits_that_parts_keep_build_them_anew():
    found = {key: rebuilt(changed(f"limits.{key}", 9)) for key in RELOAD["limits"].split()}
    assert {key: parts for key, parts in found.items() if parts} == {
        "body": ["agents"],
        "json_depth": ["adapters", "agents"],
    }
