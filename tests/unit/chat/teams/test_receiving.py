"""What a delivery becomes, and where its files are fetched from."""

import pytest

from tests.fakes.teams import activities
from turnkeeper import Cited, File, Rejected, TryLater, Unreadable

PHOTO = File("", "image/jpeg", b"\xff\xd8 a photo")
NOTES = File("Q3 notes.PDF", "application/pdf", b"%PDF notes")


@pytest.fixture
def heard(fake, host, server):
    async def heard(activity):
        assert await fake.deliver(activity) == 200
        return host.items[-1]

    return heard


async def test_a_post_in_a_channel_is_its_own_thread(fake, heard):
    channel = fake.open("channel")
    message = await heard(fake.message(channel, "hello", mention=True))
    assert (message.chat, message.thread, message.text) == (channel.id, message.id, "hello")
    assert (message.user, message.user_name) == (channel.member["aadObjectId"], "Ann Lee")
    assert (message.in_group, message.addressed, message.language) == (True, True, "en-US")


async def test_only_real_mentions_are_read_and_typed_tags_stay(fake, heard):
    group, typed = fake.open("groupChat"), '<at>Keeper</at> &lt; <quoted messageId="1"/>'
    entities = [activities.mention(activities.person("Bob"))]
    message = await heard(fake.message(group, f"ask <at>Bob</at> {typed}", entities=entities))
    assert (message.text, message.addressed) == (f"ask @Bob {typed}", False)


async def test_a_command_needs_no_mention(fake, heard):
    group = fake.open("groupChat")
    assert (await heard(fake.message(group, "/Stop"))).addressed
    assert not (await heard(fake.message(group, "/stopwatch"))).addressed


async def test_a_reply_to_a_person_quotes_them_and_does_not_address_the_bot(fake, heard):
    group = fake.open("groupChat")
    first = fake.message(group, "lunch?")["id"]
    reply = await heard(fake.message(group, "yes", reply_to=first))
    assert reply.context == (
        Cited(kind="reply", text="lunch?", author="Ann Lee", message_id=first),
    )
    assert (reply.text, reply.addressed) == ("yes", False)


async def test_other_activities_take_no_messages_id(fake, heard, ann):
    message = fake.message(ann, "hello")
    for kind in ("conversationUpdate", "messageReaction", "messageUpdate", "typing", "invoke"):
        assert isinstance(await heard(message | {"type": kind}), Unreadable)
    assert (await heard(message)).text == "hello"


async def test_a_field_of_any_type_is_no_crash(fake, host, ann):
    message = fake.message(ann, "hello", mention=True, files=[PHOTO, NOTES])
    for key in message.keys() - {"channelId", "serviceUrl"} | {"value"}:
        for value in (None, "0001-01-01T00:00:00", "\ud800", [1, {"content": 1}], {"id": []}):
            odd = {**message, "id": "f:odd", key: value}
            assert await fake.deliver(odd, fake.identity.signed(fake.service_url)) == 200


async def test_a_picture_is_fetched_with_our_token_and_a_file_without(fake, heard, ann, build):
    picture, notes = (await heard(fake.message(ann, "", files=[PHOTO, NOTES]))).attachments
    assert (picture.name, picture.media_type) == ("image.jpeg", "image/jpeg")
    assert (notes.name, notes.media_type) == (NOTES.name, NOTES.media_type)
    assert await build().download(picture.ref, 100) == PHOTO.data
    assert await build().download(notes.ref, 100) == NOTES.data
    assert ["Authorization" in it for it in fake.drive.calls_to("download")] == [False]


async def test_an_attachment_cannot_lead_our_token_anywhere(fake, heard, ann, build):
    elsewhere = f"{fake.drive.url}/download/v3/attachments/1/views/original"
    roster = f"{fake.service_url}v3/conversations/{ann.id}/members"
    attachments = [{"contentType": "image/png", "contentUrl": url} for url in (elsewhere, roster)]
    [picture] = (await heard(fake.message(ann, "", attachments=attachments))).attachments
    with pytest.raises(Rejected, match="address is not Teams's"):
        await build().download(picture.ref, 100)


async def test_a_file_comes_only_from_the_file_hosts(fake, heard, ann, build):
    [notes] = (await heard(fake.message(ann, "", files=[NOTES]))).attachments
    with pytest.raises(Rejected, match="address is not OneDrive's"):
        await build(file_hosts=fake.url).download(notes.ref, 100)


async def test_a_refused_token_is_replaced_for_the_next_try(fake, heard, ann, server):
    [picture] = (await heard(fake.message(ann, "", files=[PHOTO]))).attachments
    await server.adapter.check()
    fake.identity.valid.clear()
    with pytest.raises(TryLater):
        await server.adapter.download(picture.ref, 100)
    assert await server.adapter.download(picture.ref, 100) == PHOTO.data
