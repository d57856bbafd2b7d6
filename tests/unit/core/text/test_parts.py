"""The messages that an answer becomes on a platform."""

import pytest
from msgspec.structs import replace

from tests.unit.core.world import notice, running
from turnkeeper import Traits
from turnkeeper.core.events import Answered, Failed, PreviewWanted, SendResult
from turnkeeper.core.record.files import Attachment, FileState
from turnkeeper.core.record.replies import Piece
from turnkeeper.core.text.parts import receipt

CHART = Attachment(name="chart", media_type="image/png", state=FileState.STORED, owner="key")
LOST = replace(CHART, name="lost", state=FileState.GONE)


def unsent(name):
    return notice("file_unsent", name=f'"{name}"')


def shown(world):
    world.flush()
    return [(text, [file.name for file in part.files]) for part, text in world.shown]


@pytest.mark.parametrize(
    ("max_text", "answer", "parts"),
    [
        (400, ("", (CHART,)), [("", ["chart"])]),
        (400, ("hi", (CHART, CHART)), [("hi", []), ("", ["chart"]), ("", ["chart"])]),
        (400, ("hi", (LOST, CHART)), [(f"hi\n{unsent('lost')}", []), ("", ["chart"])]),
        (400, ("**hi**", (LOST,), (Piece("hi"),)), [("hi", []), (unsent("lost"), [])]),
        (None, ("x" * 500, (CHART, LOST)), [(f"{'x' * 500}\n{unsent('lost')}", ["chart"])]),
        (None, ("hi",), [("hi", [])]),
    ],
)
def test_text_goes_first_and_then_each_file_or_word_of_its_loss(max_text, answer, parts):
    world = running(traits=Traits(max_text=max_text))
    world.report(Answered, *answer)
    assert shown(world) == parts
    assert [part.reply_to for part, _ in world.shown] == ["0", *[None] * (len(parts) - 1)]


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_part_fills_the_platforms_own_limit_with_any_label_included(idempotent):
    def size(text):
        return len(text.encode())

    world = running(traits=Traits(max_text=100, measure=size, idempotent=idempotent))
    world.report(Answered, "é" * 120)
    world.send(SendResult.NO_RESPONSE)
    texts = world.read()
    assert (size(texts[0]), "".join(texts).count("é")) == (100, 120)


def test_no_part_is_blank():
    world = running()
    world.report(Answered, "a" + " " * 1000 + "b")
    assert [text.strip() for text in world.read()] == ["a", "b"]


@pytest.mark.parametrize("max_text", [400, None])
def test_no_two_parts_share_an_id_by_which_a_platform_would_drop_one(max_text):
    world = running(traits=Traits(max_text=max_text, idempotent=True))
    world.report(Answered, "same")
    for _ in range(2):
        world.write("hello")
        world.answer("same")
        world.write("/help")
    assert len(world.read()) == len({part.id for part, _ in world.shown}) == 5


def test_the_previews_and_notices_of_a_message_that_fails_twice_have_ids_of_their_own():
    world = running()
    for _ in range(2):
        world.report(PreviewWanted)
        world.report(Failed, "it broke")
        world.flush()
        world.sleep(1)
        world.write("/retry")
        world.dispatch()
        world.flush()
    assert len(world.shown) == len({part.id for part, _ in world.shown}) == 8


@pytest.mark.parametrize(
    ("answer", "text"),
    [(("", (CHART,)), ""), (("**hi**", (), (Piece("hi", "<b>hi</b>"),)), "\nhi")],
)
def test_a_repeat_is_plain_text_so_that_its_label_shows(answer, text):
    world = running()
    world.report(Answered, *answer)
    world.send(SendResult.NO_RESPONSE)
    assert (world.read(), world.shown[0][0].rich) == ([notice("repeat") + text], None)


def test_a_file_that_the_platform_rejects_is_named_in_its_place():
    world = running(traits=Traits())
    world.report(Answered, "hi", (CHART,))
    for _ in range(2):
        world.send(SendResult.REJECTED)
    assert shown(world) == [(f"hi\n{unsent('chart')}", [])]


def test_a_receipt_names_the_message_only_for_an_answer_and_within_512_characters():
    world = running()
    world.report(Answered, "hi")
    world.write("/help")
    answer, told = world.session.outbox
    part = answer.parts[0].id
    room = 512 - len(part) - 1

    assert receipt(answer) == f"{part} {world.message.key}"
    assert receipt(told) == told.parts[0].id
    assert len(receipt(replace(answer, about=("earlier", "k" * room)))) == 512
    assert receipt(replace(answer, about=("k" * (room + 1),))) == part
