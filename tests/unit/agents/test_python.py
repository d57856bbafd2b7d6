import asyncio
import functools
import inspect
import sys

import pytest

from tests.unit.agents.helpers import events_of, failure_of, text_of, turn
from turnkeeper import (
    AgentError,
    AgentUnavailable,
    Alive,
    Committed,
    File,
    SetupError,
    Silent,
    Text,
    Tool,
)
from turnkeeper_adapters.agents.python import PythonAgent

FILE = File("a.txt", "text/plain", b"hi")
BOT = """
async def answer(request):
    return request.text

def blocking(request): ...

async def deaf(): ...

class Bot:
    async def __call__(self, request):
        yield request.text

bot = Bot()
"""


@pytest.fixture
def write_bot(host, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield (host.config_dir / "mybot.py").write_text
    sys.modules.pop("mybot", None)


def returning(host, result):
    async def answer(request):
        if isinstance(result, BaseException):
            raise result
        return result

    return host.build(PythonAgent, target=answer)


def yielding(host, *items):
    async def answer(request):
        for item in items:
            if isinstance(item, BaseException):
                raise item
            yield item

    return host.build(PythonAgent, target=answer)


@pytest.mark.parametrize(
    "target", ["mybot:answer", "mybot.py:answer", "mybot:bot.__call__", "mybot:bot"]
)
async def test_finds_its_target_beside_the_config(host, write_bot, target):
    write_bot(BOT)
    [event] = await events_of(host.build(PythonAgent, target=target))
    assert event == Text("hello")
    assert type(event.text) is str


async def test_takes_a_partial_or_a_decorated_function(host):
    async def answer(request, greeting="Hi"):
        return greeting

    decorated = functools.wraps(answer)(lambda request: answer(request))
    assert await text_of(host.build(PythonAgent, target=decorated)) == "Hi"
    partial = functools.partial(answer, greeting="Yo")
    assert await text_of(host.build(PythonAgent, target=partial)) == "Yo"


@pytest.mark.parametrize(
    ("source", "target", "fix"),
    [
        ("", "mybot", 'write it as "module:name"'),
        ("", "./mybot.py:answer", 'write it as "module:name"'),
        ("", "nobot.sub:answer", "there is no module `nobot.sub`; put it in"),
        ("", "mybot:answer", "mybot.py has no `answer`"),
        ("", 5, "not a function"),
        (BOT, "mybot:Bot", "not a function"),
        (BOT, "mybot:blocking", "not async"),
        (BOT, "mybot:deaf", "one argument"),
        ("import mybo", "mybot:answer", "No module named 'mybo' (mybot.py, line 1)"),
        ("\nraise SystemExit('no key')", "mybot:answer", "SystemExit: no key (mybot.py, line 2)"),
        ("def", "mybot:answer", "SyntaxError: invalid syntax (mybot.py, line 1)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_target_is_refused_with_the_fix(host, write_bot, source, target, fix):
    write_bot(source)
    with pytest.raises(SetupError) as caught:
        host.build(PythonAgent, target=target)
    assert caught.value.key == "target"
    assert fix in caught.value.mend


@pytest.mark.parametrize(
    ("result", "events"),
    [
        ("a\ud83d", [Text("a\ufffd")]),
        (None, [Silent()]),
        (FILE, [FILE]),
        ({"type": "silent"}, [Silent()]),
        ({"text": "a", "attachments": [FILE]}, [Text("a"), FILE]),
        ({"attachments": [{"name": "a.txt", "media_type": "text/plain", "data": b"hi"}]}, [FILE]),
    ],
    ids=["text", "none", "event", "wire event", "answer", "raw bytes"],
)
async def test_a_function_returns_its_answer(host, result, events):
    assert await events_of(returning(host, result)) == events


async def test_a_generator_yields_text_events_and_wire_events(host):
    events = [Committed(), Tool("1", "ls", "done"), Alive(), FILE, Silent()]
    agent = yielding(host, *events, "a", Text("\ud83d"), {"type": "text", "text": "b"})
    assert await events_of(agent) == [*events, Text("a"), Text("\ufffd"), Text("b")]
    assert await text_of(yielding(host, "a", {"type": "done"}, "b")) == "a"


@pytest.mark.parametrize(
    ("item", "cause"),
    [(b"x", "type bytes"), (Text(5), "not a string"), ({"type": "error"}, "reported an error")],
)
@pytest.mark.parametrize("build", [returning, yielding])
async def test_anything_else_fails_with_the_cause(host, build, item, cause):
    assert cause in (await failure_of(build(host, item))).reason


@pytest.mark.parametrize("kind", [ValueError, SystemExit, BaseException, asyncio.CancelledError])
@pytest.mark.parametrize("build", [returning, yielding])
async def test_an_exception_is_named_and_its_message_is_only_detail(host, build, kind):
    error = await failure_of(build(host, kind("private")))
    assert (error.reason, error.retry) == (f"the agent raised {kind.__name__}", False)
    assert error.detail.startswith("private (test_python.py, line ")


async def test_only_the_agents_own_tasks_are_wrapped_and_the_programs_factory_makes_all(host):
    loop, made = asyncio.get_running_loop(), []

    def factory(loop, work, **options):
        made.append(work)
        return asyncio.Task(work, loop=loop, **options)

    async def answer(request):
        asyncio.create_task(never_started := asyncio.sleep(0)).cancel()
        assert await asyncio.create_task(asyncio.sleep(0, "a result")) == "a result"
        return inspect.getcoroutinestate(never_started)

    loop.set_task_factory(factory)
    assert await text_of(host.build(PythonAgent, target=answer)) == inspect.CORO_CLOSED
    await asyncio.create_task(own := asyncio.sleep(0))
    assert (len(made), made[-1]) == (3, own)


@pytest.mark.parametrize("error", [AgentError("mine", retry=True), AgentUnavailable("busy")])
async def test_the_gateways_own_errors_pass_through(host, error):
    with pytest.raises(type(error)) as caught:
        await events_of(returning(host, error))
    assert caught.value is error


async def test_cancelling_or_closing_a_run_closes_the_generator(host):
    started = asyncio.Event()
    ended = []

    async def never_awaits(request):
        started.set()
        try:
            for _ in range(10_000):
                yield "more"
        finally:
            ended.append(request.text)

    agent = host.build(PythonAgent, target=never_awaits)
    task = asyncio.create_task(events_of(agent, turn("cancelled")))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    run = agent.run(turn("closed"))
    await anext(run)
    await run.aclose()
    assert ended == ["cancelled", "closed"]
