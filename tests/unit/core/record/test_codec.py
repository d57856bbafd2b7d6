"""What is stored either opens whole, or is known for damaged or for a later release's."""

import json

import pytest

from tests.unit.core.world import running
from turnkeeper import Step
from turnkeeper.core.record import codec
from turnkeeper.core.record.message import FORMAT
from turnkeeper.core.record.session import HistoryEntry
from turnkeeper.core.record.timeline import Entry, Happening
from turnkeeper.core.text.prompts import Prompt

RECORDS = [codec.decode_session, codec.decode_message]


@pytest.mark.parametrize("decode", [*RECORDS, codec.decode_exchange])
@pytest.mark.parametrize(
    "data", [b"", b"{", b"null", b'{"format":"1"}', b'{"format":1,"id":"\xff"}']
)
def test_bytes_that_are_no_record_are_damaged(decode, data):
    with pytest.raises(codec.Damaged, match="Error"):
        decode(data)


@pytest.mark.parametrize("decode", RECORDS)
def test_a_later_releases_record_is_not_taken_for_damage_whatever_its_shape(decode):
    with pytest.raises(codec.NewerFormat, match=f"format {FORMAT + 1}"):
        decode(codec.encode({"format": FORMAT + 1, "id": []}))


@pytest.mark.parametrize("emptied", ["messages", "parts", "about"])
def test_a_session_that_the_rules_could_not_finish_is_damaged(emptied):
    world = running()
    world.write("/help")
    record = json.loads(world.record)
    (record["turn"] if emptied == "messages" else record["outbox"][0])[emptied] = []
    with pytest.raises(codec.Damaged, match="without"):
        codec.decode_session(codec.encode(record))


def test_a_timeline_shows_what_this_release_can_read_of_it():
    entry = Entry(1.0, Happening.RECEIVED)
    stored = [b"{", b'{"at":1,"event":"of a later release"}', codec.encode(entry)]
    assert codec.decode_timeline(stored) == [entry]


def test_history_reads_as_it_was_written():
    exchange = (HistoryEntry("user", "hello"), HistoryEntry("assistant", "hi"))
    assert codec.decode_exchange(codec.encode(exchange)) == exchange


def test_what_a_stored_entry_leaves_out_reads_as_empty():
    stored = b'{"at":1.0,"event":"received"}'
    [entry] = codec.decode_timeline([stored])
    assert (entry.reason, entry.detail) == ("", "")
    assert {entry.outcome, entry.attempt, entry.cause, entry.action, entry.reply} == {None}
    assert codec.encode(entry) == stored


def test_a_steps_result_may_be_the_prompt_itself_but_no_other_object():
    assert codec.encode(Step("k", Prompt("hello"))) == codec.encode(Step("k", "hello"))
    with pytest.raises(TypeError, match="object"):
        codec.encode(Step("k", object()))
