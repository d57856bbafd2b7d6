"""The fake, proven by pywa: its parser reads our webhooks, and its client calls our routes."""

import json
from asyncio import to_thread

import httpx
import pytest
from pywa import WhatsApp, errors, types

from tests.fakes.whatsapp import APP_SECRET, NUMBER_ID, TOKEN, payloads, signed
from tests.fakes.whatsapp.rules import choices
from turnkeeper import File

PICTURE = File("", "image/png", b"\x89PNG picture")


@pytest.fixture
def pywa(fake):
    def only_the_fake(request):
        assert str(request.url).startswith(f"{fake.url}/")

    # With no server and no callback_url, pywa calls nothing by itself. It does set its own host.
    hooks = {"request": [only_the_fake]}
    with httpx.Client(trust_env=False, timeout=60, event_hooks=hooks) as session:
        client = WhatsApp(NUMBER_ID, TOKEN, session=session, app_secret=APP_SECRET)
        session.base_url = f"{fake.url}/v26.0"
        yield client


@pytest.fixture
def parsed(fake, pywa):
    """What pywa makes of the waiting webhooks. It reads one entry of a delivery."""
    updates = []
    for register in (
        pywa.on_message,
        pywa.on_message_status,
        pywa.on_callback_button,
        pywa.on_callback_selection,
        pywa.on_edited_message,
        pywa.on_deleted_message,
    ):
        register()(lambda _, update: updates.append(update))

    def parsed():
        updates.clear()
        while fake.webhooks.pending:
            body = json.dumps(payloads.delivery(fake.webhooks.pending.pop(0))).encode()
            assert pywa.webhook_update_validator(body, signed(body)["X-Hub-Signature-256"]) is None
            pywa.webhook_update_handler(body)
        return list(updates)

    return parsed


async def test_people_with_and_without_a_number_are_read(fake, ann, parsed):
    bob = fake.person("Bob", username="bob")
    first = fake.write_text(ann, "hello")
    fake.write_text(bob, "why", reply_to=first)
    hello, why = parsed()
    assert (hello.id, hello.text, hello.from_user.wa_id) == (first, "hello", ann.phone)
    assert (why.from_user.bsuid, why.from_user.wa_id) == (bob.user_id, None)
    assert (why.from_user.username, why.reply_to_message.id) == ("bob", first)


async def test_media_is_read_and_downloaded(fake, ann, parsed):
    fake.write_file(ann, PICTURE, "look")
    fake.write_file(ann, File("", "audio/ogg; codecs=opus", b"OggS"), voice=True)
    fake.write_file(ann, File("a.pdf", "application/pdf", b"%PDF"))
    picture, voice, document = parsed()
    assert (picture.caption, voice.audio.voice) == ("look", True)
    assert document.document.filename == "a.pdf"
    assert await to_thread(picture.image.get_bytes) == PICTURE.data


async def test_edits_and_deletions_are_read(fake, ann, parsed):
    fake.write_edit(ann, "wamid.1", "hello")
    fake.write(ann, "revoke", {"original_message_id": "wamid.1"})
    edit, deletion = parsed()
    assert edit.message.text == "hello"
    assert edit.original_message_id == deletion.original_message_id == "wamid.1"


async def test_a_send_comes_back_as_statuses_and_its_button_as_a_press(fake, ann, pywa, parsed):
    buttons = [types.Button("Yes", "/approve 1")]
    sent = await to_thread(pywa.send_message, ann.user_id, "may I", buttons=buttons, tracker="t")
    [button] = fake.sent[0].params["interactive"]["action"]["buttons"]
    fake.tap(ann, sent.id, button["reply"])
    *statuses, press = parsed()
    assert [(each.id, each.status, each.tracker) for each in statuses] == [
        (sent.id, "sent", "t"),
        (sent.id, "delivered", "t"),
    ]
    assert (press.data, press.reply_to_message.id) == ("/approve 1", sent.id)


async def test_a_list_is_taken_and_its_row_comes_back(fake, ann, pywa, parsed):
    section = types.Section("Sizes", [types.SectionRow("Small", "/choose 1")])
    menu = types.SectionList("Choose", [section])
    sent = await to_thread(pywa.send_message, ann.user_id, "which", buttons=menu)
    fake.tap(ann, sent.id, *choices(fake.sent[0].params["interactive"]), "list_reply")
    chosen = parsed()[-1]
    assert (type(chosen), chosen.data) == (types.CallbackSelection, "/choose 1")


async def test_a_forward_is_read_and_reacted_to(fake, ann, pywa, parsed):
    fake.write_file(ann, PICTURE, "look", context={"forwarded": True})
    [forward] = parsed()
    assert (forward.forwarded, forward.caption, forward.reply_to_message) == (True, "look", None)
    await to_thread(forward.react, "👀", tracker="t")
    assert fake.reacted == {forward.id: "👀"}
    assert [(each.status, each.tracker) for each in parsed()] == [("sent", "t")]


async def test_the_numbers_health_and_the_accounts_apps_are_given(pywa):
    number = await to_thread(pywa.api.get_business_phone_number, NUMBER_ID, ("health_status",))
    ids = {each["entity_type"]: each["id"] for each in number["health_status"]["entities"]}
    [app] = (await to_thread(pywa.api.get_waba_subscribed_apps, ids["WABA"]))["data"]
    assert app["whatsapp_business_api_data"]["id"] == ids["APP"]


async def test_uploads_and_typing_are_taken(fake, ann, pywa):
    await to_thread(pywa.send_image, ann.phone, PICTURE.data, mime_type="image/png")
    assert fake.media[fake.sent[0].params["image"]["id"]].data == PICTURE.data
    assert await to_thread(pywa.indicate_typing, fake.write_text(ann, "hello"))


async def test_a_closed_window_and_a_revoked_token_are_named(fake, pywa, parsed):
    silent = fake.person()
    await to_thread(pywa.send_message, silent.user_id, "hello")
    [status] = parsed()
    assert status.status == "failed"
    assert isinstance(status.error, errors.ReEngagementMessage)
    fake.fails_late = False
    with pytest.raises(errors.ReEngagementMessage):
        await to_thread(pywa.send_message, silent.user_id, "hello")
    fake.revoked = True
    with pytest.raises(errors.ExpiredAccessToken):
        await to_thread(pywa.send_message, silent.user_id, "hello")
