"""Where a part goes, what it looks like, and what each refusal means."""

import pytest

from tests.fakes.teams import rules
from turnkeeper import Button, ChatClosed, File, Outgoing, Rejected, Route, TryLater, Unconfirmed
from turnkeeper.markup import render


def part(chat, text="hello", **fields):
    fields = {"id": "p1", "route": Route("teams", chat.id), "kind": "answer", **fields}
    return Outgoing(text=text, **fields)


@pytest.fixture
async def adapter(fake, ann, build):
    """Another replica than the one that Ann has written to."""
    await fake.deliver(fake.message(ann, "hello"))
    return build()


async def test_each_chat_is_answered_at_the_address_that_was_signed_for_it(fake, ann, adapter):
    bob, emea = fake.open(), f"{fake.url}/emea/"
    await fake.deliver(fake.message(bob, "hi", serviceUrl=emea), fake.identity.signed(emea))
    for chat in (ann, bob):
        await adapter.send(part(chat))
    assert [call["region"] for call in fake.calls_to("send")] == ["amer", "emea"]
    assert len(fake.calls_to("token")) == 1


async def test_strangers_share_one_stored_address(fake, host, server):
    host.allow = set()
    for stranger in (fake.open(), fake.open(), last := fake.open()):
        await fake.deliver(fake.message(stranger, "let me in"))
    assert len(host.state) == 1
    assert await server.adapter.send(part(last))


async def test_no_address_is_guessed(fake, ann, build):
    with pytest.raises(ChatClosed, match="must write to the bot"):
        await build().send(part(ann))
    assert not fake.calls


async def test_plain_text_is_shown_as_it_is(ann, adapter):
    text = "**a** <b>b</b> &amp; {{DATE(2026-01-01T00:00:00Z)}}\n\n    <at>Ann</at>"
    await adapter.send(part(ann, text))
    await adapter.send(part(ann, text, buttons=(Button("Yes", "/approve 0a0a0a"),)))
    plain, card = ann.from_bot()
    assert [rules.Reading(it).text for it in (plain, card)] == [text, text]
    assert plain["textFormat"] == "xml"
    assert "{{" not in str(card["attachments"][0]["content"]["body"])


async def test_a_part_holds_as_much_in_any_script_and_its_code_can_be_copied(ann, adapter):
    traits, words = adapter.traits, "ж" * 17_000
    [piece] = render(f"`@here` {words}", traits.dialect, traits.max_text, traits.measure)
    await adapter.send(part(ann, piece.text, rich=piece.rich))
    [sent] = ann.from_bot()
    assert (sent["text"], sent.get("entities")) == (f"<p><code>@here</code> {words}</p>", None)


async def test_markup_is_the_html_that_teams_knows(ann, adapter):
    traits = adapter.traits
    [piece] = render("~~old~~ **<del>**", traits.dialect, traits.max_text, traits.measure)
    await adapter.send(part(ann, piece.text, rich=piece.rich))
    assert ann.from_bot()[0]["text"] == "<p><strike>old</strike> <strong>&lt;del&gt;</strong></p>"


@pytest.mark.parametrize("unit", ["&", '"', "😀", "x\n", "~~a~~ "])
async def test_the_fullest_part_fits(ann, adapter, unit):
    traits = adapter.traits
    piece = render(unit * (20_000 // len(unit)), traits.dialect, traits.max_text, traits.measure)[0]
    assert await adapter.send(part(ann, piece.text, rich=piece.rich))
    assert await adapter.send(part(ann, piece.text))


async def test_only_in_a_group_chat_is_the_question_quoted(fake, ann, adapter):
    group, channel, asked = fake.open("groupChat"), fake.open("channel"), fake.new_id()
    await adapter.send(part(ann, reply_to=asked))
    await adapter.send(part(channel, reply_to=asked, route=Route("teams", channel.id, asked)))
    await adapter.send(part(group, reply_to=asked))
    assert [chat.from_bot()[0]["text"] for chat in (ann, channel, group)] == [
        "hello",
        "hello",
        f'<quoted messageId="{asked}"/>hello',
    ]


async def test_a_group_gets_small_pictures_and_no_other_file(fake, adapter):
    group = fake.open("groupChat")
    assert await adapter.send(part(group, "", files=(File("a.png", "image/png", b"png"),)))
    for file in (
        File("a.pdf", "application/pdf", b"pdf"),
        File("b", "image/png", bytes(2**20 + 1)),
    ):
        with pytest.raises(Rejected, match="only in a private chat"):
            await adapter.send(part(group, "", files=(file,)))


def coded(code):
    return {"error": {"code": code, "message": "what the user wrote"}}


async def test_each_refusal_is_classified(fake, ann, adapter):
    for status, body, kind in (
        (400, coded("BadArgument"), Rejected),
        (400, b"a proxy's page", TryLater),
        (401, coded("BotNotRegistered"), TryLater),
        (403, coded("BotDisabledByAdmin"), TryLater),
        (403, coded("BotNotInConversationRoster"), ChatClosed),
        (403, {"errorCode": 209, "message": '{"subCode": "MessageWritesBlocked"}'}, ChatClosed),
        (404, coded("ConversationNotFound"), ChatClosed),
        (412, coded("PreconditionFailed"), TryLater),
        (413, coded("MessageSizeTooBig"), Rejected),
        (429, coded("Throttled"), TryLater),
        (502, coded("ServiceError"), Unconfirmed),
        (504, b"", Unconfirmed),
        (200, b"a proxy's page", Unconfirmed),
    ):
        fake.answer("send", body, status)
        with pytest.raises(kind) as raised:
            await adapter.send(part(ann))
        assert raised.type is kind, body
        assert "user wrote" not in raised.value.reason
    assert len(fake.calls_to("token")) == 2  # One more after the 401.


async def test_a_message_that_is_gone_can_be_deleted_but_not_edited(ann, adapter):
    sent = await adapter.send(part(ann))
    for _ in range(2):
        await adapter.delete(part(ann).route, sent)
    with pytest.raises(Rejected, match="gone"):
        await adapter.edit(sent, part(ann))


@pytest.mark.parametrize(("cut", "shown"), [("send", ["…", "hello"]), ("update", ["hello"])])
async def test_behind_a_placeholder_no_words_repeat(fake, ann, adapter, build, cut, shown):
    fake.drop(cut, after=True, times=1 if cut == "send" else 2)  # aiohttp repeats a PUT.
    with pytest.raises(Unconfirmed):
        await build(placeholder="…").send(part(ann))
    successor = build(placeholder="…")
    assert await successor.find(part(ann), 0) is None
    await successor.send(part(ann))
    assert [message["text"] for message in ann.from_bot()][-len(shown) :] == shown
    assert [message["text"] for message in ann.from_bot()].count("hello") == 1
    with pytest.raises(Rejected):
        await successor.find(part(ann, kind="notice"), 0)
