"""A refused request loses what others said and sent before anything of the user's own."""

import pytest

from tests.fakes.http_agent import reply
from tests.unit.agents.helpers import events_of, text_of, turn
from turnkeeper import AgentError, File, HistoryEntry, Quote, Step
from turnkeeper_adapters.agents.failures import Misfit
from turnkeeper_adapters.agents.fitting import lighter
from turnkeeper_adapters.agents.refusals import Meaning

OLD, NEWER, QUOTED, OWN = (File(f"{it}.png", "image/png", it.encode()) for it in "abqo")
CONTEXT = (
    Quote(kind="earlier", files=(OLD, NEWER)),
    Quote(kind="thread", text="thread"),
    Quote(kind="talk", text="talk"),
    Quote(kind="reply", text="reply", files=(QUOTED,)),
)
HISTORY = (HistoryEntry("user", "history"), HistoryEntry("assistant", "answer"))
REQUEST = turn(attachments=(OWN,), context=CONTEXT, history=HISTORY)


def contents(request):
    files = [*request.attachments, *(file for it in request.context for file in it.files)]
    said = [*request.context, *request.history[:1]]
    return {file.name for file in files} | {each.text for each in said if each.text}


def lightened(meaning):
    """What goes at each refusal, and the last request."""
    request, gone, refusal = REQUEST, [], Misfit("refused", detail="image")
    refusal.meaning = meaning
    while True:
        try:
            lighter_one = lighter(request, refusal)
        except AgentError:
            return gone, request
        gone.append(" ".join(sorted(contents(request) - contents(lighter_one))))
        request = lighter_one


def test_too_large_sheds_context_and_then_history_but_never_the_users_own():
    gone, last = lightened(Meaning.TOO_LARGE)
    assert gone == ["a.png", "b.png", "q.png", "talk thread", "history"]
    assert contents(last) == {"o.png", "reply"}
    assert [quote.file_names for quote in last.context] == [("a.png", "b.png"), ("q.png",)]


def test_an_unreadable_file_is_looked_for_among_the_others_first():
    gone, last = lightened(Meaning.UNREADABLE_FILE)
    assert gone == ["a.png b.png", "q.png", "o.png"]
    assert "o.png (image/png). Its content cannot be shown" in last.text


def has_context_files(body):
    return any(quote["files"] for quote in body["context"])


@pytest.mark.parametrize("status", [400, 413])
async def test_an_http_agent_that_refuses_the_size_keeps_the_users_file(agent, server, status):
    server.behaviour = lambda it: it.status(status) if has_context_files(it.body) else reply(it)
    assert await text_of(agent, REQUEST) == "re: hello"
    assert [file["name"] for file in server.requests[-1]["attachments"]] == ["o.png"]


async def test_an_http_agent_that_refuses_unknown_fields_is_sent_the_turn_without(agent, server):
    refusal = {"detail": [{"type": "extra_forbidden", "loc": ["body", "sender"]}]}
    server.behaviour = lambda it: it.json(refusal, 422) if "sender" in it.body else reply(it)
    assert await text_of(agent, REQUEST) == "re: hello"
    assert not server.requests[-1].keys() & {"context", "platform", "transcribed"}


async def test_an_http_agent_that_breaks_twice_gets_no_files_of_the_context(agent, server):
    server.behaviour = lambda it: it.status(500) if has_context_files(it.body) else reply(it)
    steps = {}

    async def attempt():
        async for event in agent.run(turn(context=CONTEXT, steps=dict(steps))):
            assert isinstance(event, Step)
            steps[event.key] = event

    for _ in range(2):
        with pytest.raises(AgentError):
            await attempt()
    assert await events_of(agent, turn(context=CONTEXT, steps=steps))
    assert "steps" not in server.requests[-1]
