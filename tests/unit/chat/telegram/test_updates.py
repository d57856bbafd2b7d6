import copy

import msgspec
import pytest

from turnkeeper import Inbound, RemoteFile
from turnkeeper_adapters.chat.telegram.updates import Identity, translate


@pytest.fixture
def read(telegram):
    def read(message):
        update = {"update_id": 1, "message": getattr(message, "raw", message)}
        return translate(update, Identity(telegram.id, telegram.username))

    return read


async def test_a_private_message(telegram, read):
    ada = {"id": 7, "is_bot": False, "first_name": "Ada", "last_name": "L"}
    said = telegram.user_says(7, "hello", user=ada)
    assert read(said) == Inbound(
        id=str(said.id),
        chat="7",
        user="7",
        text="hello",
        scope=str(telegram.id),
        user_name="Ada L",
        sent_at=said.raw["date"],
    )


@pytest.mark.parametrize(
    ("said", "addressed", "text"),
    [
        ("hello all", False, None),
        ("😀😀 @Keeper_Bot hello", True, None),
        ("@Keeper_Bot, /stop", True, "/stop"),
        ("@keeper_bot", True, None),
        ("@keeper_bot2 hello", False, None),
        ("write to me@keeper_bot", False, None),
        ("/new", True, None),
        ("/new@KEEPER_bot 😀 now", True, "/new 😀 now"),
        ("/new@other_bot @keeper_bot", False, None),
        ("try /new", False, None),
    ],
)
@pytest.mark.parametrize("photo", [None, b"picture"])
async def test_who_is_addressed_in_a_group(telegram, read, said, addressed, text, photo):
    message = read(telegram.user_says(-5, said, photo=photo))
    assert (message.in_group, message.addressed, message.text) == (True, addressed, text or said)


async def test_a_mention_by_id_addresses_the_bot(telegram, read):
    for user, expected in ((telegram.user, (True, "hi")), ({"id": 3}, (False, "Bot hi"))):
        mention = {"type": "text_mention", "offset": 0, "length": 3, "user": user}
        message = read(telegram.user_says(-5, "Bot hi", entities=[mention]))
        assert (message.addressed, message.text) == expected


async def test_a_reply_is_quoted_and_addresses_its_author(telegram, read):
    answer = telegram.post(telegram.user, -5, "one, two", None, None)
    reply = telegram.user_says(-5, "why?", reply_to=answer)
    assert (read(reply).addressed, read(reply).quoted) == (True, "one, two")
    assert reply.raw["message_thread_id"]
    assert read(reply).thread is None
    assert not read(telegram.user_says(-5, "no idea", reply_to=reply)).addressed
    partial = telegram.user_says(-5, "?", reply_to=answer, quote={"text": "two", "position": 5})
    assert read(partial).quoted == "two"


async def test_writing_in_a_topic_that_the_bot_opened_is_no_reply_to_it(telegram, read):
    telegram.open_topic(-5, 9, telegram.user)
    message = read(telegram.user_says(-5, "hello all", thread=9))
    assert (message.thread, message.addressed, message.quoted) == ("9", False, None)


async def test_an_anonymous_admin_is_a_person_and_a_channel_post_is_not(telegram, read):
    stand_in = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    assert read(telegram.user_says(-5, "hi", user=stand_in)).from_bot
    admin = read(telegram.user_says(-5, "hi", user=stand_in, sender_chat={"id": -5, "title": "Us"}))
    assert (admin.from_bot, admin.user, admin.user_name) == (False, "-5", "Us")
    post = telegram.user_says(-5, "news", sender_chat={"id": -6}, is_automatic_forward=True)
    assert read(post).from_bot


async def test_files_are_named_and_left_on_the_platform(telegram, read):
    def files(**content):
        return read(telegram.user_says(7, **content)).attachments

    (photo,) = files(photo=b"full size")
    assert (photo.media_type, telegram.files[photo.ref]) == ("image/jpeg", b"full size")
    (document,) = files(document=("../a b.pdf", b"%PDF"))
    assert document == RemoteFile("../a b.pdf", "application/pdf", document.ref, 4)
    for kind, media_type in {
        "voice": "audio/ogg",
        "audio": "audio/mpeg",
        "video": "video/mp4",
    }.items():
        assert [f.media_type for f in files(**{kind: telegram.add_file(b"x")})] == [media_type]
    assert len(files(document=("a.mp4", b"x"), animation=telegram.add_file(b"x"))) == 1


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ({"sticker": {"file_id": "s", "emoji": "👍"}}, "[sticker: 👍]"),
        ({"location": {"latitude": 0.0, "longitude": -2.5}}, "[location: 0.0, -2.5]"),
        ({"location": {}, "venue": {"title": "Café", "address": "A 1"}}, "[venue: Café, A 1]"),
        ({"contact": {"first_name": "Ada", "phone_number": "+1"}}, "[contact: Ada, +1]"),
        ({"story": {"id": 1}}, "[story]"),
        ({"giveaway": {"winner_count": 1, "prize_description": "A cup"}}, "[giveaway: A cup]"),
    ],
)
async def test_what_has_no_words_is_described(telegram, read, content, text):
    assert read(telegram.user_says(7, **content)).text == text


RICH = {
    "blocks": [
        {"type": "paragraph", "text": ["Ask ", {"type": "bold", "text": "@keeper_bot"}]},
        {"type": "list", "items": [{"label": "•", "blocks": [{"type": "paragraph", "text": "a"}]}]},
        {"type": "table", "cells": [[{"text": "b"}, {"text": "c"}]]},
        {"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "d"}},
    ]
}


async def test_a_rich_message_is_read_as_plain_text_and_files(telegram, read):
    message = read(telegram.user_says(-5, rich_message=RICH))
    assert (message.text, message.addressed) == ("Ask @keeper_bot\na\nb | c\nd", True)
    assert [file.ref for file in message.attachments] == ["p"]


def places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


async def test_any_field_may_hold_any_value_and_the_result_can_still_be_stored(telegram, read):
    first = telegram.user_says(-5, "/go@keeper_bot 😀", thread=9, document=("a.txt", b"a"))
    for said in (
        first,
        telegram.user_says(-5, "😀 @keeper_bot", photo=b"p", reply_to=first, quote={"text": "go"}),
        telegram.user_says(-5, rich_message=RICH, sender_chat={"id": -5, "title": "Us"}),
        telegram.user_says(7, contact={"first_name": "Ada"}),
    ):
        message = copy.deepcopy(said.raw)
        for parent, key in places(message):
            original = parent[key]
            for odd in (None, True, -1, 2**70, 1.5, "", "\ud83d", [], [[None]], {}, {"id": {}}):
                parent[key] = odd
                item = read(message)
                assert msgspec.json.decode(msgspec.json.encode(item))["scope"] == str(telegram.id)
            parent[key] = original
