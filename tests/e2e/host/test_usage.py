"""Tokens of a Python function, in the gateway's own process and behind the host."""

import asyncio

import pytest

from tests.e2e.agents.usage import spent
from turnkeeper import Usage, durable, report_usage


@pytest.mark.parametrize(
    ("is_hosted", "expected"), [(True, {1: [111, 14]}), (False, {1: [11, 10], 2: [101, 5]})]
)
async def test_a_restart_counts_only_what_runs_again(embed, hosts, settings, is_hosted, expected):
    is_midway, may_end = asyncio.Event(), asyncio.Event()

    @durable
    def ask_model():
        report_usage(10, 9)

    async def answer(request):
        yield Usage(1, 1)
        await asyncio.to_thread(ask_model)
        is_midway.set()
        await may_end.wait()
        yield Usage(100, 4)
        yield Usage("many", float("nan"))
        yield "Done"

    settings["agents"] = {"default": {"type": "python", "target": answer}}
    if is_hosted:
        await hosts(settings["agents"]["default"])
    gateway = await embed()
    await gateway.post("m1")
    await is_midway.wait()
    await gateway.restart()
    may_end.set()
    assert (await gateway.outcome("m1"), await spent(gateway, "m1")) == ("answered", expected)
