"""The real process, with real signals, and the official exporter."""

import asyncio

import pytest

STEP = {"type": "step", "key": "1", "name": "refund", "result": 7}
WITH_OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "shop"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

async def answer(request):
    with trace.get_tracer("shop").start_as_current_span("think"):
        return str(trace.get_tracer_provider() is provider)
"""
TELLS_WHAT_IS_IMPORTED = """
import sys

async def answer(request):
    return f"{'opentelemetry' in sys.modules} {request.traceparent!r}"
"""


async def steps_then_hangs_once(call):
    await call.stream({"type": "usage", "input_tokens": 10 * call.body["attempt"]})
    if call.body["attempt"] == 1:
        await call.stream(STEP)
        await call.hang()
    await call.stream({"type": "text", "text": "so"}, {"type": "done"})


async def midway(gateway, agent):
    agent.behaviour = steps_then_hangs_once
    await gateway.post("m1")
    await gateway.timeline("m1", lambda entries: any(each.tokens for each in entries))


def assert_one_trace_with_a_cut(collector, agent):
    [root], [send] = collector.named("process api"), collector.named("send api")
    cut, last = collector.named("invoke_agent default")
    [step] = collector.named("execute_tool refund")
    assert len(collector.spans) == 5
    assert {span.trace for span in collector.spans} == {root.trace}
    parents = [span.parent for span in (root, cut, step, last, send)]
    assert parents == ["", root.id, cut.id, root.id, root.id]
    assert root.start <= cut.start <= step.end <= cut.end <= last.start < last.end
    assert (last.end, send.end) == (send.start, root.end)
    assert [span for span in collector.spans if span.is_error] == [cut]
    facts = ("turnkeeper.attempt.end", "error.type", "gen_ai.usage.input_tokens")
    assert [cut.attributes[name] for name in facts] == ["cut", "crash", 10]
    assert last.attributes["turnkeeper.recovery"] == "replay"
    assert (root.attributes["turnkeeper.outcome"], root.service) == ("answered", "turnkeeper")
    given = [call.headers["traceparent"] for call in agent.calls]
    assert given == [cut.traceparent, last.traceparent]


async def test_a_turn_that_is_killed_midway_is_one_trace(collector, run, agent):
    gateway = await run(env=collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
    await midway(gateway, agent)
    await gateway.kill_and_restart()
    assert await gateway.outcome("m1") == "answered"
    assert await gateway.terminate() == 0  # Which sends what is left.
    await collector.until(lambda: collector.spans)
    assert_one_trace_with_a_cut(collector, agent)


@pytest.mark.slow
async def test_a_turn_that_another_replica_finishes_is_one_trace(collector, run, agent, own_redis):
    fleet = {"env": collector.env, "store": own_redis.url, "recovery": {"lease": 3}}
    first = await run("a", **fleet)
    await midway(first, agent)
    await first.kill()
    await run("b", **fleet)
    await collector.until(lambda: len(collector.spans) >= 5)
    assert_one_trace_with_a_cut(collector, agent)


@pytest.mark.slow
async def test_a_collector_that_never_answers_holds_up_nothing(run):
    held, is_called = [], asyncio.Event()

    def hold(_, writer):
        held.append(writer)
        is_called.set()

    async with await asyncio.start_server(hold, "127.0.0.1", 0) as mute:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{mute.sockets[0].getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",  # Longer than any wait of this test's.
            "OTEL_BSP_SCHEDULE_DELAY": "20",
        }
        gateway = await run(env=env)
        await gateway.ask("m1")
        await is_called.wait()
        assert (await gateway.ask("m2"))[0] == "answered"
        assert await gateway.terminate() == 0
        for writer in held:
            writer.close()


async def with_function(run, tmp_path, source, env):
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway/mybot.py").write_text(source)
    table = {"type": "python", "url": None, "target": "mybot:answer"}
    return await run(env=env, agents={"default": table})


@pytest.mark.slow
async def test_a_programs_own_provider_stays_and_gets_the_spans(collector, run, tmp_path):
    gateway = await with_function(run, tmp_path, WITH_OWN_PROVIDER, collector.env)
    assert await gateway.ask("m1") == ("answered", ["True"])
    await collector.until(lambda: len(collector.spans) >= 4)
    [think], [attempt] = collector.named("think"), collector.named("invoke_agent")
    assert (think.trace, think.parent) == (attempt.trace, attempt.id)
    assert [span.service for span in collector.spans] == ["shop"] * 4


async def test_nothing_is_imported_unless_it_is_asked_for(run, tmp_path):
    env = {"OTEL_SERVICE_NAME": "shop"}
    gateway = await with_function(run, tmp_path, TELLS_WHAT_IS_IMPORTED, env)
    assert await gateway.ask("m1") == ("answered", ["False ''"])
