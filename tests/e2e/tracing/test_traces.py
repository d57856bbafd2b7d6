"""What a trace holds, and what it must not, with the gateway in the test's loop."""

import asyncio
import sys

import pytest
from opentelemetry import trace

from tests.fakes.acp_agent import FakeAcpAgent
from tests.fakes.openai_server import FakeOpenAI
from turnkeeper import AgentError, AgentUnavailable, Inbound, Say, Step, Tool, durable, tracing
from turnkeeper.core.record.codec import decode_heads

PRIVATE = "zebra"


def function(target):
    return {"default": {"type": "python", "url": None, "target": target}}


async def exported(collector, roots=1):
    """A message's spans are sent together."""
    await collector.until(lambda: len(collector.named("process")) >= roots)
    await collector.until(lambda: collector.named("invoke_agent"))
    return collector.named("invoke_agent")


async def test_no_word_of_the_chat_is_exported(collector, embed):
    @durable
    async def look_up(words: str) -> str:
        return words

    async def answer(request):
        yield Say(await look_up(str(request.text)))
        yield Tool(request.text, request.text)
        yield Step(request.text, str(request.text))
        yield Step("2", name=f"search for {request.text}")
        if request.attempt == 1:
            raise AgentError(f"no {request.text}", retry=True, detail=request.text)
        yield request.text

    gateway = await embed(agents=function(answer))
    assert (await gateway.ask("m1", PRIVATE, user=PRIVATE))[0] == "answered"
    await gateway.stop()
    failed, _ = await exported(collector)
    assert (failed.attributes["error.type"], len(collector.named("execute_tool"))) == ("failed", 3)
    assert PRIVATE.encode() not in collector.received


@pytest.mark.parametrize("is_hosted", [False, True])
async def test_a_function_runs_in_its_attempts_context_and_its_steps_are_timed(
    collector, embed, hosts, settings, is_hosted
):
    @durable(name="work")
    async def work() -> str:
        await asyncio.sleep(0.05)
        return f"{trace.get_current_span().get_span_context().span_id:016x}"

    async def answer(request):
        return await work()

    settings["agents"] = {"default": {"type": "python", "target": answer}}
    if is_hosted:
        await hosts(settings["agents"]["default"])
    _, said = await (await embed()).ask("m1")
    await collector.until(lambda: collector.named("execute_tool"))
    [attempt], [step] = await exported(collector), collector.named("execute_tool work")
    assert (said, step.parent) == ([attempt.id], attempt.id)
    assert step.end - step.start > 0.04
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider), "none was set"


async def test_an_untraced_step_stores_no_time(embed):
    @durable
    async def work() -> str:
        return "so"

    async def answer(request):
        return await work()

    gateway = await embed(agents=function(answer))
    await gateway.ask("m1")
    async with gateway.store() as store:
        [message] = await store.find("id:m1", 1)
        [step] = await store.steps(message.key, bodies=False)
    assert decode_heads([step.head])
    assert b"seconds" not in step.head


async def test_an_acp_agent_gets_the_context_with_its_prompt(collector, embed, tmp_path):
    async with FakeAcpAgent(tmp_path / "agent") as fake:
        table = {"type": "acp", "url": None, "command": fake.command}
        gateway = await embed(agents={"default": table})
        await gateway.ask("m1")
        await gateway.stop()
    [attempt] = await exported(collector)
    assert fake.prompts[0].meta["traceparent"] == attempt.traceparent


async def test_a_model_server_gets_it_as_a_header(collector, embed):
    async with FakeOpenAI() as model:
        table = {"type": "openai", "url": None, "base_url": model.base_url, "model": "m"}
        await (await embed(agents={"default": table})).ask("m1")
    [attempt] = await exported(collector)
    assert model.calls[0].headers["traceparent"] == attempt.traceparent


async def test_so_does_a_bot(collector, embed, agent, telegram, settings):
    for key in ("stream", "comment_wait"):
        del settings["adapters"]["telegram"][key]
    agent.behaviour = lambda call: call.status(200)
    gateway = await embed(agents={"default": {"type": "bot"}}, adapters={"api": None})
    await gateway.outcome(telegram.user_says(7, "hello").id)
    [attempt] = await exported(collector)
    assert agent.calls[0].headers["traceparent"] == attempt.traceparent


async def test_a_merged_turn_is_in_its_last_messages_trace_and_linked(collector, embed, agent):
    gateway = await embed()
    await gateway.hand_over(
        *(Inbound(id=id, chat="c1", user="u1", text="so", album="a") for id in ("m1", "m2"))
    )
    [attempt] = await exported(collector, roots=2)
    roots = {it.attributes["messaging.message.id"]: it for it in collector.named("process")}
    first, last = roots["m1"], roots["m2"]
    assert first.trace != last.trace == attempt.trace
    assert (first.links, last.links, attempt.links) == ([last.id], [first.id], [first.id])
    assert agent.calls[0].headers["traceparent"] == attempt.traceparent


async def test_a_retry_goes_on_in_the_same_trace_and_a_wait_is_no_attempt(collector, embed):
    failures, given = [AgentError("broke"), AgentUnavailable("busy")], []

    async def answer(request):
        given.append(request.traceparent)
        if failures:
            raise failures.pop(0)
        return "so"

    gateway = await embed(agents=function(answer))
    await gateway.ask("m1")
    await gateway.notified("m1")
    await gateway.post("m2", "/retry")
    await collector.until(lambda: collector.named("send"))

    first, again = [it for it in collector.named("process") if "m1" in it.attributes.values()]
    failed, answered = collector.named("invoke_agent")
    assert (first.is_error, again.is_error, answered.is_error) == (True, False, False)
    assert (again.parent, failed.parent, answered.parent) == (first.id, first.id, again.id)
    assert given == [failed.traceparent, answered.traceparent, answered.traceparent]


async def test_a_sampler_decides_for_the_agent_and_the_export_alike(
    collector, embed, agent, monkeypatch
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    gateway = await embed()
    await asyncio.gather(*(gateway.ask(f"m{n}", chat=f"c{n}") for n in range(40)))
    given = {call.headers["traceparent"] for call in agent.calls}
    sampled = {each for each in given if each.endswith("-01")}
    assert 0 < len(sampled) < len(given) == 40
    await collector.until(lambda: len(collector.spans) >= 3 * len(sampled))
    await gateway.stop()
    assert {span.traceparent for span in collector.named("invoke_agent")} == sampled
    assert len(collector.spans) == 3 * len(sampled)


@pytest.mark.parametrize(
    "switch", [("OTEL_SDK_DISABLED", "True"), ("OTEL_TRACES_EXPORTER", "none")]
)
async def test_the_standard_switches_turn_it_off(collector, monkeypatch, switch):
    assert tracing.is_asked_for()
    monkeypatch.setenv(*switch)
    assert not tracing.is_asked_for()


@pytest.mark.parametrize(
    ("variable", "named"),
    [
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"), "no exporter for http/json"),
        (("OTEL_BSP_MAX_QUEUE_SIZE", "-1"), "max_queue_size"),
        (None, ".[otel]"),
    ],
)
async def test_a_gateway_that_cannot_trace_says_why_and_answers(
    collector, embed, monkeypatch, caplog, variable, named
):
    if variable:
        monkeypatch.setenv(*variable)
    else:
        monkeypatch.delitem(sys.modules, "turnkeeper.tracing.sdk", raising=False)
        monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert (await (await embed()).ask("m1"))[0] == "answered"
    assert named in caplog.text
