"""A backlog that is larger than a replica's room, on each store."""

from tests.e2e.behaviours import held, reply


async def test_an_idle_agents_chat_is_found_behind_it_and_nothing_in_it_is_lost(
    embed, agent, replies, either_store
):
    agent.behaviour = held
    gateway = await embed(
        agents={"default": {"max_concurrent": 1}, "idle": {"type": "echo"}},
        adapters={"api": {"routes": {"vip": "idle"}}},
    )
    chats = [f"c{number}" for number in range(120)]
    for chat in chats:
        await gateway.post(chat, chat, chat)
    gateway.gateway.request_stop()  # So that it is only stored.
    await gateway.post("urgent", chat="vip")
    # Every turn has been opened, so nothing in an inbox would bring a dropped one back.
    gateway.configure(turns={"max_concurrent": 2})
    await gateway.restart()
    assert await gateway.outcome("urgent") == "answered"

    agent.behaviour = reply
    agent.release()
    await gateway.idle()
    assert [replies.answers(chat) for chat in chats] == [[f"re: {chat}"] for chat in chats]
