import asyncio
from contextlib import aclosing

import pytest
from a2a.helpers import new_data_part, new_raw_part, new_url_part
from a2a.types import Part, TaskState
from msgspec.structs import replace

from tests.fakes.a2a_server import A2AServer, reply, slow
from tests.fakes.http_agent import ScriptedServer
from tests.unit.agents.helpers import turn
from turnkeeper import (
    AgentError,
    AgentUnavailable,
    Bound,
    Evidence,
    File,
    Handle,
    HistoryEntry,
    Limits,
    Say,
    Text,
)
from turnkeeper_adapters.agents.a2a import A2AAgent
from turnkeeper_adapters.agents.a2a.wire import Card, choose_interface, read

PNG = File("a.png", "image/png", b"\x00\xff")
OLD_RPC = {"url": "/old", "transport": "JSONRPC"}
NEW_RPC = {"url": "/new", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
SERVERS = {
    "streamed": {},
    "polled": {"streaming": False},
    "0.3 streamed": {"version": "0.3"},
    "0.3 polled": {"version": "0.3", "streaming": False},
}
both_ways = pytest.mark.parametrize("server", ["streamed", "polled"], indirect=True)
every_way = pytest.mark.parametrize("server", SERVERS, indirect=True)
both_versions = pytest.mark.parametrize("server", ["streamed", "0.3 streamed"], indirect=True)


class Chat:
    """Stores what the engine would, and gives it back with each request."""

    def __init__(self, agent):
        self.agent = agent
        self.request = turn()
        self.turns = self.losses = 0
        self.files = []
        self.said = []
        self.bound = asyncio.Event()

    def open(self, text="hello", **fields):
        self.turns += 1
        self.request = turn(text, turn_id=f"t{self.turns}", binding=self.request.binding, **fields)

    async def run(self, mode="new", until=()):
        text = ""
        async with aclosing(self.agent.run(replace(self.request, mode=mode))) as events:
            async for event in events:
                match event:
                    case Handle(value):
                        self.request = replace(self.request, handle=value)
                    case Bound(value, lost):
                        self.request = replace(self.request, binding=value)
                        self.losses += lost
                        self.bound.set()
                    case Text():
                        text += event.text
                    case Say():
                        self.said.append(event.text)
                    case File():
                        self.files.append(event)
                if isinstance(event, until):
                    break
        return text

    async def say(self, text="hello", **fields):
        self.open(text, **fields)
        return await self.run()

    async def cut(self, server, text="hello"):
        """Send a message, and go away before any response to it has come."""
        self.open(text)
        server.refuse, refuse = lambda rpc: _mute_sends(server, rpc) or refuse(rpc), server.refuse
        tasks = len(server.states)
        running = asyncio.create_task(self.run())
        await server.until(lambda: server.hanging and len(server.states) > tasks)
        running.cancel()
        await asyncio.wait([running])

    async def examine(self):
        return await self.agent.examine(self.request)


def _mute_sends(server, rpc):
    server.mute = rpc["method"].startswith("Send")


@pytest.fixture
async def server(request):
    async with A2AServer(**SERVERS[getattr(request, "param", "streamed")]) as server:
        yield server


@pytest.fixture
def chat(host, server):
    return Chat(host.build(A2AAgent, url=server.url))


async def interview(job):
    # An artifact comes first, so that for a while the task still has its old state.
    await job.begin(working=False)
    await job.write(f"noted {job.texts[-1]}", artifact=job.texts[-1])
    if job.texts[-1] == "slowly":
        await job.hang()
    if job.texts[-1] == "enough":
        await job.complete()
    else:
        await job.requires_input(job.words("And?"))


def refusing_contexts(rpc):
    return "contextId" in rpc["params"].get("message", {}) and -32602


@every_way
async def test_turns_are_tasks_in_one_context(chat, server):
    assert await chat.say("one") == "re: one"
    assert await chat.say("two", history=(HistoryEntry("user", "one"),)) == "re: two"
    first, second = server.jobs
    assert (second.context_id, second.continues) == (first.context_id, False)
    assert (second.texts, chat.losses) == (["two"], 0)


@every_way
async def test_a_bare_message_is_the_answer_and_keeps_its_context(chat, server):
    server.behaviour = lambda job: job.say("hi")
    assert [await chat.say(), await chat.say()] == ["hi", "hi"]
    assert server.jobs[0].context_id == server.jobs[1].context_id


@every_way
async def test_the_answer_is_the_artifacts_as_they_end_and_the_last_word(chat, server):
    async def behaviour(job):
        await job.begin()
        await job.start_work(job.words("thinking"))
        await job.write("draft")
        await job.write("Hel")
        await job.write("note", artifact="other")
        await job.write("lo", append=True)
        await job.complete(job.words(job.texts[-1]))

    server.behaviour = behaviour
    assert await chat.say("Done.") == "Hello\n\nnote\n\nDone."
    assert await chat.say("Hello") == "Hello\n\nnote"


@both_versions
async def test_files_go_both_ways_and_a_url_is_only_named(chat, server):
    url = f"{server.url}/report.pdf"

    async def behaviour(job):
        sent = job.message.parts[-1]
        await job.begin()
        echo = new_raw_part(sent.raw, sent.media_type, sent.filename)
        link, data = new_url_part(url, filename="r.pdf"), new_data_part({"a": None})
        await job.add_artifact([Part(text="See"), echo, link, data])
        await job.complete()

    server.behaviour = behaviour
    text = await chat.say(attachments=(PNG,), note="A note.", quoted="earlier")
    assert text == f'See\nr.pdf: {url}\n\n```json\n{{\n  "a": null\n}}\n```'
    assert chat.files == [PNG]
    assert server.jobs[0].texts == ["A note.", chat.request.context_in_words(), "hello"]
    assert "\n> earlier\n" in server.jobs[0].texts[1]


@every_way
async def test_a_question_is_relayed_and_the_reply_continues_its_task(chat, server):
    server.behaviour = interview
    assert await chat.say("a") == "noted a\n\nAnd?"
    assert await chat.say("b") == "noted b\n\nAnd?"
    assert await chat.say("enough") == "noted enough"
    await chat.say("c")
    assert [job.continues for job in server.jobs] == [False, True, True, False]


@every_way
async def test_a_reply_to_a_question_is_sent_once_wherever_it_is_cut(chat, server):
    server.behaviour = interview
    await chat.say("a")
    chat.open("slowly")
    await chat.run(until=Handle)
    assert await chat.examine() is Evidence.LACKS_PROMPT

    running = asyncio.create_task(chat.run("replay"))
    await server.until(lambda: server.hanging)
    running.cancel()
    await asyncio.wait([running])
    assert await chat.examine() is Evidence.RUNNING

    asked = len(server.requests)
    attached = asyncio.create_task(chat.run("attach"))
    await server.until(lambda: len(server.requests) > asked + 1)
    server.release()
    assert await attached == "noted slowly\n\nAnd?"
    assert await chat.run("attach") == "noted slowly\n\nAnd?"
    assert len(server.jobs) == 2


@both_versions
@pytest.mark.parametrize(
    ("end", "reason"),
    [
        ("failed", "task failed"),
        ("reject", "rejected"),
        ("cancel", "cancelled"),
    ],
)
async def test_a_task_that_cannot_go_on_is_a_final_error(chat, server, end, reason):
    async def behaviour(job):
        await job.begin()
        await getattr(job, end)(job.words("private"))

    server.behaviour = behaviour
    with pytest.raises(AgentError, match=reason) as caught:
        await chat.say()
    assert (caught.value.detail, caught.value.retry) == ("private", False)
    server.behaviour = reply
    assert await chat.say() == "re: hello"


@every_way
async def test_a_login_message_is_shown_and_the_reply_continues_its_task(chat, server):
    async def behaviour(job):
        await job.begin()
        await (job.answer("Booked.") if job.continues else job.requires_auth(job.words("Log in.")))

    server.behaviour = behaviour
    assert [await chat.say("book"), await chat.say("done")] == ["Log in.", "Booked."]


@both_versions
async def test_what_a_task_did_by_itself_after_a_login_comes_with_the_next_message(chat, server):
    async def behaviour(job):
        await job.begin()
        await job.write("Found a table.", artifact="found")
        await job.requires_auth(job.words("Log in."))
        await job.hang()
        await job.answer("Booked.")

    server.behaviour = behaviour
    assert await chat.say("book") == "Found a table.\n\nLog in."
    server.behaviour = reply
    await server.until(lambda: server.hanging)
    server.release()
    await server.until(lambda: TaskState.TASK_STATE_COMPLETED in server.states.values())
    assert [await chat.say("done"), await chat.say("thanks")] == ["re: done", "re: thanks"]
    assert chat.said == ["Booked."]


async def test_a_login_that_says_nothing_is_an_error(chat, server):
    async def behaviour(job):
        await job.begin()
        await job.requires_auth()

    server.behaviour = behaviour
    with pytest.raises(AgentError, match="needs a login, and does not say how"):
        await chat.say()


@pytest.mark.parametrize("server", ["0.3 streamed"], indirect=True)
async def test_a_server_of_0_3_is_checked_and_cancelled_and_cannot_list(chat, server):
    assert await chat.agent.check() == "'Scripted' speaks A2A 0.3 and streams"
    assert await chat.examine() is Evidence.CANNOT_TELL
    server.behaviour = slow
    await chat.run(until=Handle)
    await server.until(lambda: server.hanging)
    await chat.agent.cancel(chat.request)
    assert list(server.states.values()) == [TaskState.TASK_STATE_CANCELED]


@pytest.mark.parametrize(
    ("card", "version", "url"),
    [
        ({}, "0.3", "/main"),
        ({"preferredTransport": "GRPC", "additionalInterfaces": [OLD_RPC]}, "0.3", "/old"),
        ({"supportedInterfaces": [NEW_RPC]}, "1.0", "/new"),
    ],
)
def test_the_newest_json_rpc_interface_of_a_card_is_chosen(card, version, url):
    chosen = choose_interface(read({"url": "/main", "protocolVersion": "0.3.0", **card}, Card))
    assert (chosen.protocol_version[:3], chosen.url) == (version, url)


async def test_a_broken_stream_is_joined_again(chat, server):
    server.behaviour = slow
    chat.open()
    running = asyncio.create_task(chat.run())
    await chat.bound.wait()
    await server.until(lambda: server.hanging)
    server.drop_connections()
    await server.until(lambda: "SubscribeToTask" in server.methods and server.hanging)
    server.release()
    assert await running == "one two"
    assert len(server.jobs) == 1


@every_way
async def test_an_outage_after_the_start_never_passes_for_a_turn_not_taken(chat, server):
    server.behaviour = slow
    chat.open()
    running = asyncio.create_task(chat.run())
    await chat.bound.wait()
    await server.until(lambda: server.hanging)
    await server.stop()
    with pytest.raises(AgentError) as caught:
        await running
    assert caught.value.retry
    assert await chat.examine() is Evidence.UNREACHABLE
    await server.start()
    server.release()
    assert await chat.examine() is Evidence.RUNNING
    assert await chat.run("attach") == "one two"


@both_ways
@pytest.mark.parametrize("context", ["first", "known", "refused"])
async def test_a_task_whose_id_never_came_is_found_by_its_message(chat, server, context):
    if context != "first":
        await chat.say()
    if context == "refused":
        server.refuse = refusing_contexts
    server.behaviour, earlier = slow, len(server.jobs)
    await chat.cut(server)
    assert chat.request.handle is None
    assert await chat.examine() is Evidence.RUNNING
    server.release()
    assert await chat.run("attach") == "one two"
    assert (len(server.jobs), chat.losses) == (earlier + 1, context == "refused")


async def test_the_search_turns_pages(chat, server, monkeypatch):
    monkeypatch.setattr("turnkeeper_adapters.agents.a2a.client._PAGE_SIZE", 1)
    for _ in range(3):
        await chat.say()
    assert await chat.agent.examine(turn(turn_id="t1")) is Evidence.RUNNING
    assert await chat.agent.examine(turn(turn_id="t9")) is Evidence.LACKS_PROMPT
    monkeypatch.setattr("turnkeeper_adapters.agents.a2a.search._MOST_PAGES", 2)
    assert await chat.agent.examine(turn(turn_id="t1")) is Evidence.CANNOT_TELL


async def test_a_server_that_will_not_list_cannot_tell(chat, server):
    server.refuse = lambda rpc: rpc["method"] == "ListTasks" and -32004
    assert await chat.examine() is Evidence.CANNOT_TELL


async def test_a_forgotten_task_lacks_the_prompt(chat, server):
    await chat.say()
    await server.forget()
    assert await chat.examine() is Evidence.LACKS_PROMPT


@pytest.mark.parametrize("stored", [True, False])
async def test_only_cancel_ends_the_remote_task(chat, server, stored):
    server.behaviour = slow
    if stored:
        await chat.run(until=Handle)
    else:
        await chat.cut(server)
    await server.until(lambda: server.hanging)
    assert "CancelTask" not in server.methods
    await chat.agent.cancel(chat.request)
    assert list(server.states.values()) == [TaskState.TASK_STATE_CANCELED]
    await chat.agent.cancel(chat.request)


@pytest.mark.parametrize("how", ["refused", "forgotten"])
@pytest.mark.parametrize("first", [reply, interview])
async def test_a_lost_context_is_replaced_once_and_seeded(chat, server, how, first):
    server.behaviour = first
    await chat.say("one")
    server.behaviour = reply
    if how == "refused":
        server.refuse = refusing_contexts
    else:
        await server.forget()
    assert await chat.say("two", history=(HistoryEntry("user", "one"),)) == "re: two"
    server.refuse = lambda rpc: None
    await chat.say("three")
    old, new, after = server.jobs
    assert old.context_id != new.context_id == after.context_id
    assert new.texts[0].endswith('[{"role": "user", "text": "one"}]')
    assert chat.losses == 1


async def test_a_message_refused_for_itself_costs_no_context(chat, server):
    await chat.say()
    server.refuse = lambda rpc: "message" in rpc["params"] and -32602
    with pytest.raises(AgentError, match="refused the parameters"):
        await chat.say()
    server.refuse = lambda rpc: None
    await chat.say()
    assert (server.jobs[0].context_id, chat.losses) == (server.jobs[1].context_id, 0)


async def test_a_server_known_to_purge_tasks_keeps_its_context(host, server):
    chat = Chat(host.build(A2AAgent, url=server.url, keeps_tasks=False))
    await chat.say()
    server.refuse = lambda rpc: rpc["method"] == "GetTask" and -32001
    await chat.say()
    assert (server.jobs[0].context_id, chat.losses) == (server.jobs[1].context_id, 0)


async def test_a_binding_left_by_another_type_of_agent_is_ignored(chat):
    chat.request = turn(binding="ses_123")
    assert await chat.say() == "re: hello"


async def test_artifacts_past_the_limit_cost_only_their_own_turn(host, server):
    async def behaviour(job):
        await job.begin()
        for count in range(10):
            await job.write("x" * 500, append=count > 0)
        await job.hang()

    host.limits, server.behaviour = Limits(body=2000), behaviour
    chat = Chat(host.build(A2AAgent, url=server.url))
    with pytest.raises(AgentError, match="limit of 2000 bytes"):
        await chat.say()
    await server.until(lambda: server.hanging)
    server.behaviour = reply
    assert await chat.say() == "re: hello"


@pytest.mark.parametrize("path", ["", "/", "/rpc", "/.well-known/agent-card.json"])
async def test_a_card_cannot_send_the_chat_or_the_key_elsewhere(host, server, path):
    elsewhere = ScriptedServer(lambda call: call.status(500))
    elsewhere.path = "/rpc"
    async with elsewhere:
        server.card.supported_interfaces[0].url = f"{elsewhere.origin}/rpc"
        server.card.supported_interfaces[0].tenant = "acme"
        server.api_key = "k"
        assert await Chat(host.build(A2AAgent, url=server.url + path, api_key="k")).say()
    assert not elsewhere.calls
    assert server.requests[0]["params"]["tenant"] == "acme"


async def test_check_reads_the_card_and_tries_the_key(host, server):
    def check(**settings):
        return host.build(A2AAgent, url=server.url, **settings).check()

    server.api_key = "k"
    assert await check(api_key="k") == "'Scripted' speaks A2A 1.x and streams"
    assert server.jobs == []
    with pytest.raises(AgentError, match="401: check `api_key`"):
        await check(api_key="wrong")
    server.card.supported_interfaces[0].protocol_version = "2.0"
    with pytest.raises(AgentError, match="no JSONRPC interface of A2A 1"):
        await check(api_key="k")


async def test_checks_leave_a_running_turn_alone(chat, server):
    server.behaviour = slow
    running = asyncio.create_task(chat.say())
    await server.until(lambda: server.hanging)
    await asyncio.gather(chat.agent.check(), chat.agent.check())
    server.release()
    assert await running == "one two"
    assert len(server.jobs) == 1


@pytest.mark.parametrize("code", [429, 503])
async def test_overload_as_an_error_code_is_waited_for(chat, server, code):
    server.refuse = lambda rpc: code
    with pytest.raises(AgentUnavailable):
        await chat.say()


async def test_a_file_of_a_type_that_the_agent_refuses_is_named_instead(chat, server):
    server.refuse = lambda rpc: "raw" in rpc["params"]["message"]["parts"][-1] and -32005
    answer = await chat.say("look", attachments=(PNG,))
    assert answer == "re: look\n\n[Attached file: a.png (image/png). Its content cannot be shown.]"


@pytest.mark.parametrize(
    ("words", "declined"), [("prompt is too long: 9 > 8", "too_large"), ("Overloaded", None)]
)
async def test_a_failed_task_is_read_by_its_words_and_never_sent_again(
    chat, server, words, declined
):
    async def fails(job):
        await job.begin()
        await job.failed(job.words(words))

    server.behaviour = fails
    with pytest.raises(AgentError) as caught:
        await chat.say(history=(HistoryEntry("user", "earlier"),))
    assert (caught.value.declined, caught.value.retry, len(server.jobs)) == (declined, False, 1)


async def test_a_url_with_no_agent_says_so(host):
    async with ScriptedServer(None) as other:
        with pytest.raises(AgentError, match="no card"):
            await host.build(A2AAgent, url=other.origin).check()
    async with ScriptedServer(None) as down:
        await down.stop()
        with pytest.raises(AgentUnavailable):
            await Chat(host.build(A2AAgent, url=down.origin)).say()
