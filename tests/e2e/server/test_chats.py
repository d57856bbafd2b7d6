"""Listing chats, and reading what was said in one."""

from tests.e2e.behaviours import held, reply
from tests.e2e.harness import WEBHOOK


async def chats(gateway, **query):
    page = (await gateway.admin("GET", "/chats", params=query)).data
    return [(each["adapter"], each["chat"]) for each in page["items"]], page["next_offset"]


async def transcript(gateway, **query):
    query = {"adapter": "api", "chat": "c1", **query}
    page = (await gateway.admin("GET", "/transcripts", params=query)).data
    return [(each["role"], each["text"]) for each in page["items"]], page["next_offset"]


async def test_chats_are_listed_once_each_the_latest_first(either_store, embed, agent):
    gateway = await embed(adapters={"other": WEBHOOK})
    for number, chat in enumerate(["old", "a/b c", "old", "erased"]):
        await gateway.ask(f"m{number}", chat=chat)
    await gateway.ask("m9", chat="old", adapter="other")
    await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "erased"})
    agent.behaviour = held
    await gateway.post("open", chat="busy")

    on_api = [("api", "busy"), ("api", "old"), ("api", "a/b c")]
    assert await chats(gateway) == ([on_api[0], ("other", "old"), *on_api[1:]], None)
    assert await chats(gateway, adapter="api", limit=1) == (on_api[:1], 1)
    assert await chats(gateway, adapter="api", offset=3) == (on_api[2:], None)


async def test_a_transcript_has_each_line_once_in_order_across_pages(either_store, embed, agent):
    gateway = await embed(turns={"when_busy": "collect"}, adapters={"other": WEBHOOK})
    await gateway.ask("elsewhere", "not here", adapter="other")
    agent.behaviour = held
    await gateway.post("m0", "zero")
    await agent.until(lambda: agent.running)
    await gateway.post("m1", "one")
    await gateway.post("m2", "two")
    agent.behaviour = reply
    agent.release()
    await gateway.outcome("m2")
    await gateway.ask("m3", "/stop")
    body = {"adapter": "api", "chat": "c1", "text": "news", "idempotency_key": "k"}
    await gateway.admin("POST", "/messages", json=body)
    await gateway.idle()

    whole = [
        *[("user", text) for text in ("zero", "one", "two")],
        *[("agent", f"re: {each['text']}") for each in agent.requests[1:]],
        ("user", "/stop"),
        ("gateway", "Nothing is running."),
        ("operator", "news"),
    ]
    assert await transcript(gateway) == (whole, None)
    latest, offset = await transcript(gateway, limit=3)
    earlier, end = await transcript(gateway, limit=3, offset=offset)
    assert (latest[0], sorted(earlier + latest), end) == (("user", "two"), sorted(whole), None)
