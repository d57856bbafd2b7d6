"""What is around a message: replies, forwards, edits, deletions, choices and reactions."""

import pytest

from tests.fakes.whatsapp import payloads
from tests.fakes.whatsapp.rules import choices
from turnkeeper import Button, Deleted, Edited, File, Rejected, Route, TryLater

PHOTO = File("chart.png", "image/png", b"\x89PNG")
NOTE = File("", "audio/ogg; codecs=opus", b"OggS")


async def test_a_reply_brings_the_file_of_either_side(adapter, endpoint, fake, host, ann, part):
    theirs = fake.write_file(ann, PHOTO, "mine")
    ours = await adapter.send(part("", files=(PHOTO,)))
    await endpoint.deliver()
    for target in (theirs, ours):
        fake.write_text(ann, "what is this?", reply_to=target)
    await endpoint.deliver()
    quotes = [message.context[0] for message in host.messages[1:]]
    assert [(it.message_id, it.text, it.author, it.by_bot) for it in quotes] == [
        (theirs, "mine", "Ann", False),
        (ours, "", "", True),
    ]
    assert [await adapter.download(it.files[0].ref, 4) for it in quotes] == [PHOTO.data] * 2


async def test_a_forward_stays_somebody_elses_also_when_it_is_replied_to(endpoint, fake, host, ann):
    fake.write_text(ann, "/stop", context={"frequently_forwarded": True})
    photo = fake.write_file(ann, PHOTO, "/new", context={"forwarded": True})
    await endpoint.deliver()
    fake.write_text(ann, "true?", reply_to=photo)
    await endpoint.deliver()
    assert [(it.text, it.attachments) for it in host.messages] == [
        ("", ()),
        ("", ()),
        ("true?", ()),
    ]
    assert [
        (q.kind, q.text, q.author, len(q.files)) for it in host.messages for q in it.context
    ] == [
        ("forward", "/stop", "an unknown sender, forwarded many times", 0),
        ("forward", "/new", "", 1),
        ("reply", "[forwarded] /new", "Ann", 1),
    ]


async def test_a_voice_note_is_told_from_other_audio_and_has_its_sender_and_time(
    endpoint, fake, host
):
    bob = fake.person("Bob", username="bob")
    for voice in (True, False):
        fake.write_file(bob, NOTE, voice=voice, timestamp="1700000000")
    await endpoint.deliver()
    assert [it.attachments[0].is_voice for it in host.messages] == [True, False]
    assert {(it.handle, it.sent_at) for it in host.messages} == {("bob", 1_700_000_000)}


async def test_what_is_kept_for_replies_follows_edits_and_deletions(endpoint, fake, host, ann):
    words, photo = fake.write_text(ann, "order 17"), fake.write_file(ann, PHOTO, "private")
    await endpoint.deliver()
    change = fake.write_edit(ann, words, "order 18")
    fake.write(ann, "revoke", {"original_message_id": photo})
    await endpoint.deliver()
    edited, deleted = host.items[2:]
    assert (type(edited), edited.id, edited.message.id) == (Edited, change, words)
    assert deleted == Deleted(id=photo, chat=ann.user_id, scope=payloads.NUMBER_ID)
    assert list(host.state.values()) == ["order 18"]


async def test_an_edit_goes_after_its_message_of_the_same_second(endpoint, fake, host, ann):
    fake.write_edit(ann, fake.write_text(ann, "order 17"), "order 18")
    for entry in fake.webhooks.pending:
        entry["changes"][0]["value"]["messages"][0]["timestamp"] = "1700000000"
    await endpoint.deliver(*reversed(fake.webhooks.pending))
    assert [isinstance(item, Edited) for item in host.items] == [False, True]


async def test_orders_forms_products_and_ads_are_described(endpoint, fake, host, ann):
    item = {"product_retailer_id": "tea", "quantity": 2, "item_price": 3.5, "currency": "EUR"}
    fake.write(ann, "order", {"catalog_id": "1", "text": "by noon", "product_items": [item]})
    fake.tap(ann, "wamid.1", {"name": "flow", "response_json": '{"size":"s"}'}, "nfm_reply")
    product = {"catalog_id": "1", "product_retailer_id": "tea"}
    fake.write_text(ann, "in stock?", context={"id": "wamid.1", "referred_product": product})
    fake.write_text(ann, "how much?", referral={"headline": "Sale", "source_url": "https://e.test"})
    await endpoint.deliver()
    order, form, *questions = host.messages
    assert order.text == "[order: 2 of tea at 3.5 EUR]\nby noon"
    assert form.text == '[form: {"size":"s"}]'
    subjects = [it.context[0].text for it in questions]
    assert subjects == ["[product: tea]", "[ad: Sale, https://e.test]"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["a", "b", "c" * 20], "button"),
        (["a" * 21], "list"),
        (["a", "a"], "list"),
        ("abcd", "list"),
    ],
)
async def test_choices_are_buttons_where_they_fit_and_else_a_list(
    build, endpoint, fake, host, ann, part, labels, kind
):
    buttons = tuple(Button(label, f"/choose 0123456789 {n}") for n, label in enumerate(labels))
    sent = await build(list_button="Elegir").send(part(buttons=buttons))
    menu = fake.sent[0].params["interactive"]
    assert (menu["type"], menu["action"].get("button")) == (
        kind,
        "Elegir" if kind == "list" else None,
    )
    assert [it["title"] for it in choices(menu)] == list(labels)
    fake.tap(ann, sent, choices(menu)[-1], f"{kind}_reply")
    await endpoint.deliver()
    [press] = host.messages
    assert (press.text, press.is_press, press.context) == (buttons[-1].command, True, ())


async def test_an_agents_buttons_are_never_left_out_in_silence(adapter, part):
    with pytest.raises(Rejected):
        await adapter.send(part("x" * 1025, buttons=(Button("a", "/choose 0123456789 0"),)))


async def test_the_statuses_of_a_reaction_are_no_answers(adapter, endpoint, fake, host, ann):
    route, message = Route("whatsapp", ann.user_id), fake.write_text(ann, "hello")
    await endpoint.deliver()
    before = dict(host.state), list(host.items)
    for target in (message, "wamid.unknown"):
        await adapter.show_waiting(route, target, "👀")
    assert (fake.reacted, len(fake.webhooks.pending)) == ({message: "👀"}, 2)
    await endpoint.deliver()
    assert (host.state, host.items) == before


def test_reactions_keep_to_each_persons_own_limit_and_typing_does_not_wait(adapter):
    ann, bob = (adapter.traits.pace_of(Route("whatsapp", chat)) for chat in ("US.1", "US.2"))
    assert ann.scope != bob.scope
    assert (ann.interval, ann.counts_typing) == (6, False)


@pytest.mark.parametrize("apps", [[], ["1234"]])
async def test_the_check_finds_that_no_message_would_arrive(adapter, fake, apps):
    fake.subscribed_apps = apps
    with pytest.raises(TryLater, match=f"POST to /{payloads.ACCOUNT_ID}/subscribed_apps"):
        await adapter.check()


async def test_the_check_passes_a_token_that_may_only_send_and_says_so(adapter, fake):
    fake.fail("subscriptions", 200, 403)
    assert "subscription could not be checked" in await adapter.check()
