"""Replies on their way to the chat, and the previews that go before them."""

import pytest

from tests.unit.core.world import HOUR, Simulation, notice, running
from turnkeeper import Traits
from turnkeeper.core.events import Answered, Failed, PreviewWanted, SendResult, Sent
from turnkeeper.core.record.message import Errand
from turnkeeper.core.record.replies import Piece

TWO_PARTS = ("unused", (), (Piece("one"), Piece("two")))
UNKNOWN = [SendResult.NO_RESPONSE, SendResult.SERVER_ERROR]


def answering(text="the answer", *fields, **policy):
    world = running(**policy)
    world.report(Answered, text, *fields)
    return world


def repeat(text):
    return f"{notice('repeat')}\n{text}"


def test_a_message_is_answered_once_the_platform_has_taken_every_part():
    world = answering(*TWO_PARTS)
    world.send()
    assert world.outcome(world.message) is None
    world.send()

    assert (world.outcome(world.message), world.texts) == ("answered", ["one", "two"])
    assert world.entries(world.message, "sent", "reason") == ["answer", "answer"]
    assert world.reason(world.message)


@pytest.mark.parametrize("refusals_after", [0, 1])
@pytest.mark.parametrize("result", [*UNKNOWN, "crash"])
def test_a_part_that_may_have_shown_is_labelled_when_sent_again(result, refusals_after):
    world = answering(*TWO_PARTS)
    if result == "crash":
        world.crash()
    else:
        world.send(result)
    for _ in range(refusals_after):
        world.send(SendResult.LATER)

    assert world.read() == [repeat("one"), "two"]
    assert world.outcome(world.message) == "answered"


def test_a_send_that_a_crash_cut_is_made_again_at_once_but_not_for_ever():
    world = answering()
    world.crash()
    assert world.head.sending
    for _ in range(3):
        world.crash()
        assert world.wait > 0
        world.sleep(world.wait)
    world.crash()

    assert world.outcome(world.message) == "undeliverable"
    assert world.entries(world.message, "send_failed", "action") == ["retry"] * 3 + ["give up"]
    assert all(world.entries(world.message, "send_failed", "reason"))


@pytest.mark.parametrize("rejected", [False, True])
def test_a_process_that_is_stopping_marks_no_send_and_so_earns_no_label(rejected):
    world = answering() if rejected else running()
    world.may_send = False
    if rejected:
        world.send(SendResult.REJECTED)
    else:
        world.report(Answered, "the answer")
    world.may_send = True
    world.hand_over()
    assert world.read() == ["the answer"]


@pytest.mark.parametrize(
    ("retry_after", "waits"),
    [
        (None, [0.5, 1, 2, 4, 8, 16, 30, 30]),
        (90, [90, 90]),
        (1, [1, 1, 1]),
        (0, [None, 1, 2]),
        (1000 * HOUR, [24 * HOUR]),
    ],
)
def test_a_send_is_retried_when_the_platform_asks_or_else_with_backoff(retry_after, waits):
    world = answering()
    for wait in waits:
        world.send(SendResult.LATER, retry_after=retry_after)
        assert world.wait == wait
    failures = world.entries(world.message, "send_failed", "action", "reason")
    assert failures == [("retry", "because")] * min(len(waits), 3)


def test_a_result_for_a_send_that_is_not_under_way_is_dropped():
    world = answering()
    part = world.head.parts[0]
    world.apply(Sent("another part", SendResult.ACCEPTED))
    world.send(SendResult.LATER)
    world.apply(Sent(part.id, SendResult.ACCEPTED))
    assert world.read() == ["the answer"]
    assert world.apply(Sent(part.id, SendResult.ACCEPTED)) == []


def test_nothing_more_is_tried_of_an_answer_to_a_closed_chat():
    world = answering(*TWO_PARTS)
    world.send(SendResult.CHAT_CLOSED)

    assert "two" not in world.read()
    assert (world.outcome(world.message), world.reason(world.message)) == (
        "undeliverable",
        "because",
    )
    assert world.entries(world.message, "send_failed", "action", "reason") == [
        ("give up", "because")
    ]


def test_an_answer_that_loses_two_parts_earns_one_notice():
    world = answering(*TWO_PARTS)
    for _ in range(3):
        world.send(SendResult.REJECTED)

    assert (world.read(), world.reason(world.message)) == ([notice("undeliverable")], "because")
    assert world.entries(world.message, "send_failed", "action", "reason") == [
        (action, "because") for action in ("degrade", "give up", "give up")
    ]


def test_a_rejected_notice_loses_its_buttons_and_then_earns_an_apology():
    world = running()
    world.report(Failed, "broke")
    forms = []
    for _ in range(3):
        forms.append((world.head.parts[0].reply_to, len(world.head.parts[0].buttons)))
        world.send(SendResult.REJECTED)

    assert forms == [("0", 1), (None, 1), (None, 0)]
    assert (world.read(), world.outcome(world.message)) == ([notice("undeliverable")], "failed")


@pytest.mark.parametrize("parts_sent", [1, 2])
def test_a_bounce_makes_that_answer_undeliverable_and_no_other(parts_sent):
    world = answering(*TWO_PARTS)
    other = world.write("more")
    world.answer()
    for _ in range(parts_sent):
        world.send()
    bounce = world.submit("mailbox full", errand=Errand.BOUNCE, about=world.message.key)
    world.flush()

    closings = world.entries(world.message, "closed", "outcome", "reason")
    assert closings[parts_sent - 1 :] == [("undeliverable", "mailbox full")]
    assert (world.outcome(other), world.outcome(bounce)) == ("answered", "handled")


@pytest.mark.parametrize("result", [SendResult.LATER, SendResult.SERVER_ERROR])
def test_an_outage_is_sat_out_for_a_day_with_capped_backoff(result):
    world = answering()
    began = world.now
    while not world.outcome(world.message):
        world.send(result)
        assert not world.head or world.head.not_before <= world.now + 30

    assert 24 * HOUR <= world.now - began < 24 * HOUR + 31
    assert world.outcome(world.message) == "undeliverable"
    assert len(world.timelines[world.message.key]) < 10
    assert world.read() == [notice("undeliverable")]


def test_a_refusal_clears_the_mark_so_that_a_crash_earns_no_label():
    world = answering()
    world.send(SendResult.LATER)
    world.crash()
    world.flush()
    assert world.texts == ["the answer"]


def test_an_idempotent_platform_is_tried_past_three_silences_and_never_labelled():
    world = answering(traits=Traits(idempotent=True))
    for _ in range(10):
        world.send(SendResult.NO_RESPONSE)
    world.flush()
    assert (world.outcome(world.message), world.texts) == ("answered", ["the answer"])


def test_a_rejected_part_gets_plainer_and_then_the_rest_go_on_with_a_notice():
    world = answering("unused", (), (Piece("one", "<b>one</b>"), Piece("two")))
    forms = []
    for _ in range(3):
        forms.append((world.head.parts[0].rich, world.head.parts[0].reply_to))
        world.send(SendResult.REJECTED)
    world.flush()

    assert forms == [("<b>one</b>", "0"), (None, "0"), (None, None)]
    assert world.texts == ["two", notice("undeliverable")]
    assert world.outcome(world.message) == "undeliverable"


def test_the_outbox_is_bounded_while_the_platform_is_down():
    world = answering()
    for _ in range(30):
        world.write("more")
        if world.turn:
            world.dispatch()
            world.report(Answered, "re")
    assert len(world.session.outbox) == 20
    for _ in range(200):
        world.receive("/status")
    stop = world.write("/stop")
    assert world.outcome(stop) == "handled"
    [(part,)] = world.entries(stop, "notified", "reply.parts")
    assert part.text == notice("stopped")
    assert len(world.session.outbox) == 200


@pytest.mark.parametrize(
    ("ending", "text"), [((Answered, "whole"), "whole"), ((Failed, "x"), notice("failed"))]
)
def test_a_preview_outlives_a_crash_and_is_deleted_for_a_new_message(ending, text):
    world = Simulation(announce=False)
    world.write("hello")
    world.dispatch()
    world.report(PreviewWanted)
    world.flush()
    [(placeholder, _)] = world.shown
    world.crash()
    world.dispatch()
    world.report(PreviewWanted)
    world.report(*ending)
    world.flush()

    assert [(p.replaces, p.text) for p, _ in world.shown if p.replaces] == [(placeholder.id, "")]
    assert world.texts == ["…", text, ""]


@pytest.mark.parametrize("tried_before", [False, True])
def test_a_weekend_off_does_not_use_up_an_answers_patience(tried_before):
    world = answering()
    if tried_before:
        world.send(SendResult.LATER)
    world.now += 3 * 86400
    world.crash()
    world.send(SendResult.LATER)
    world.flush()
    assert world.outcome(world.message) == "answered"


def test_a_part_that_is_given_up_does_not_take_the_rest_with_it():
    world = answering(*TWO_PARTS)
    for _ in range(5):
        world.send(SendResult.NO_RESPONSE)
    assert world.read() == ["two", notice("undeliverable")]
    assert world.outcome(world.message) == "undeliverable"


def test_sends_with_no_response_are_few_and_so_are_the_apologies_after_them():
    world = answering()
    began, times = world.now, []
    while world.wait is not None or world.head:
        world.sleep(world.wait or 0)
        times.append(round(world.now - began))
        world.send(SendResult.NO_RESPONSE)

    assert times[:5] == [0, 1, 6, 51, 291]
    assert (len(times), 24 * HOUR < times[-1] < 25 * HOUR) == (12, True)
    world.now += 1
    world.write("anybody there?")
    assert world.read() == [repeat(notice("undeliverable"))]


def test_an_apology_that_waits_holds_up_no_answer():
    world = answering()
    world.write("more")
    for _ in range(6):
        world.send(SendResult.NO_RESPONSE)
    world.answer("another")
    assert world.read() == ["another"]

    world.sleep(world.wait)
    assert world.read() == [repeat(notice("undeliverable"))]


@pytest.mark.parametrize("lost", ["answer", "failure", "bounce"])
def test_a_chat_that_was_closed_hears_what_it_missed_when_it_writes_again(lost):
    world = running()
    world.report(*((Failed, "broke") if lost == "failure" else (Answered, "hi")))
    if lost == "bounce":
        world.read()
        world.submit("too late", errand=Errand.BOUNCE, about=world.message.key)
    else:
        world.send(SendResult.CHAT_CLOSED)
    world.crash()
    assert (world.read(), world.wait) == ([], None)

    for text in ("/retry", "/help"):
        world.now += 1
        world.write(text)
    retried = notice("retrying" if lost == "failure" else "nothing_to_retry")
    assert world.read() == [notice("undeliverable"), retried, notice("help")]


def test_a_lost_notice_that_was_not_the_last_word_earns_no_apology():
    world = running()
    world.write("/status")
    for _ in range(5):
        world.send(SendResult.NO_RESPONSE)
    assert (world.read(), world.session.owed) == ([], None)


def previewing():
    world = running()
    world.report(PreviewWanted)
    return world


def edits(world):
    """The text that each edit gave the preview. An empty one deletes it."""
    world.flush()
    return [text for part, text in world.shown if part.replaces == world.shown[0][0].id]


def test_a_turn_has_one_preview_which_replies_to_the_message():
    world = previewing()
    world.report(PreviewWanted)
    world.flush()
    world.report(PreviewWanted)
    assert world.read() == [notice("preview")]
    assert world.shown[0][0].reply_to == world.message.id


def test_the_first_part_of_the_answer_takes_the_previews_place_and_nothing_else_moves():
    world = previewing()
    world.report(Answered, *TWO_PARTS)
    world.write("/stop")

    assert edits(world) == ["one"]
    assert world.texts[1:] == ["one", "two", notice("nothing_to_stop")]


@pytest.mark.parametrize("sends_before_the_answer", [0, 1, 2])
def test_an_answer_is_not_edited_in_above_a_later_notice(sends_before_the_answer):
    world = previewing()
    world.write("/help")
    for _ in range(sends_before_the_answer):
        world.send()
    world.report(Answered, "whole")
    assert (edits(world), world.texts[1:3]) == ([""], [notice("help"), "whole"])


def test_a_deletion_that_must_wait_lets_the_next_answer_by():
    world = previewing()
    world.send()
    world.report(Answered, "")
    world.send(SendResult.LATER, retry_after=35)
    world.write("more")
    world.answer("next")
    assert (world.head.sending, world.head.parts[0].text) == (True, "next")


def test_a_stopped_turns_preview_is_deleted_and_not_given_to_the_next_answer():
    world = previewing()
    world.write("/stop")
    world.write("something else")
    world.answer()
    assert edits(world) == [""]


def test_an_edit_that_a_crash_cut_is_safe_to_repeat():
    world = previewing()
    world.send()
    world.report(Answered, "whole")
    for _ in range(7):
        world.sleep(world.wait or 0)
        world.crash()
    assert edits(world) == ["whole"]


@pytest.mark.parametrize("result", [SendResult.REJECTED, SendResult.LATER, *UNKNOWN])
def test_an_answer_whose_edit_fails_comes_at_once_as_a_new_message(result):
    world = previewing()
    world.send()
    world.report(Answered, "whole")
    edit = world.head.parts[0]
    world.send(result, retry_after=35)
    assert (world.head.sending, world.head.parts[0].id != edit.id) == (True, True)

    assert edits(world) == [""]
    assert (world.texts[1], world.outcome(world.message)) == ("whole", "answered")


@pytest.mark.parametrize(
    ("result", "tries_to_show", "tries_to_delete"),
    [
        (SendResult.REJECTED, 1, 1),
        (SendResult.CHAT_CLOSED, 1, 1),
        (SendResult.LATER, 1, 9),
        *((result, 2, 9) for result in UNKNOWN),
    ],
)
def test_a_preview_is_soon_given_up(result, tries_to_show, tries_to_delete):
    showing, deleting = previewing(), previewing()
    deleting.send()
    deleting.report(Answered, "")

    for world, tries in ((showing, tries_to_show), (deleting, tries_to_delete)):
        for _ in range(tries):
            world.send(result)
        assert (world.head, world.session.preview) == (None, None)
    assert (showing.outcome(showing.message), deleting.outcome(deleting.message)) == (
        None,
        "silent",
    )


@pytest.mark.parametrize("result", [SendResult.REJECTED, SendResult.CHAT_CLOSED, SendResult.LATER])
def test_an_apology_that_is_given_up_waits_for_a_user_to_write(result):
    world = answering()
    for _ in range(2):
        world.send(SendResult.REJECTED)
    for _ in range(21):
        if world.head:
            world.now += 2 * HOUR
            world.send(result)
    assert (world.head, world.wait) == (None, None)

    world.now += 1
    world.submit("from the operator")
    assert world.read() == []
    world.write("hello?")
    assert world.read() == [notice("undeliverable")]


def test_a_refusal_that_finds_the_outbox_full_earns_one_apology():
    world = Simulation()
    for _ in range(200):
        world.receive("/status")
    world.write("")
    world.write("")
    assert world.read()[200:] == [notice("undeliverable")]


def test_a_notice_in_several_parts_is_still_a_last_word():
    world = running(traits=Traits(max_text=70))
    world.report(Failed, "broke")
    world.send()
    world.send(SendResult.CHAT_CLOSED)
    world.now += 1
    world.write("/retry")
    assert (world.head.role, world.turn.lead.text) == ("apology", "hello")
