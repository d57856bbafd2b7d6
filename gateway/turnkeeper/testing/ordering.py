"""The platform's own time and order, which decide what a command's sender could see."""

import asyncio
from collections.abc import AsyncGenerator
from time import time
from typing import Any

import pytest

from turnkeeper import Ask, Inbound, Outgoing, TurnRequest
from turnkeeper.core import admission
from turnkeeper.engine.services import ChatServices
from turnkeeper.testing.driver import Driver
from turnkeeper.testing.stage import DrivenTests, Stage, eventually

_CLOCKS_DIFFER = 5
_PAST_A_WHOLE_SECOND = 1.5
_NOT_IDS = ("", " ", "-", ".", "@", "²", "\ud800", "1e5", "1.5.5", "9" * 5000)


def _note_arrivals(monkeypatch: pytest.MonkeyPatch) -> list[Inbound]:
    heard: list[Inbound] = []
    admit = admission.admit

    def noting(adapter: str, item: Inbound, *more: Any, **options: Any) -> Any:
        heard.append(item)
        return admit(adapter, item, *more, **options)

    monkeypatch.setattr(admission, "admit", noting)
    return heard


def _hold_up(monkeypatch: pytest.MonkeyPatch, text: str, release: asyncio.Event) -> list[Inbound]:
    """Keep messages with this text from the gateway, as a slow platform would. Lists them."""
    held: list[Inbound] = []

    def slowed(take: Any) -> Any:
        async def take_later(host: ChatServices, given: Any, **options: Any) -> Any:
            for item in [given] if isinstance(given, Inbound) else given:
                if isinstance(item, Inbound) and item.text == text:
                    held.append(item)
                    await release.wait()
            return await take(host, given, **options)

        return take_later

    for name in ("accept", "offer"):
        monkeypatch.setattr(ChatServices, name, slowed(getattr(ChatServices, name)))
    return held


class OrderingTests(DrivenTests):
    async def test_a_message_has_the_time_of_its_writing_or_none(
        self, stage: Stage, driver: Driver, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        chat, heard = await driver.private_chat(), _note_arrivals(monkeypatch)
        await stage.start()
        before = time()
        await driver.say(chat, "hello")
        await stage.sees(chat, "answer")
        sent_at = heard[0].sent_at
        if self.tells_time or sent_at is not None:
            assert sent_at is not None
            assert before - _CLOCKS_DIFFER <= sent_at <= time() + _CLOCKS_DIFFER

    async def test_places_rise_through_both_sides_of_a_chat_or_there_are_none(
        self, stage: Stage, driver: Driver, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        chat, heard = await driver.private_chat(), _note_arrivals(monkeypatch)
        await stage.start()
        adapter, sent = stage.adapter, []
        send, place_of = adapter.send, adapter.traits.place_of

        async def noting(_: object, part: Outgoing) -> str | None:
            sent.append(await send(part))
            return sent[-1]

        monkeypatch.setattr(type(adapter), "send", noting)
        for turn in (1, 2):
            await driver.say(chat, "hello")
            await stage.ends_with(chat, f"answer {turn}")
        first, second = dict.fromkeys(item.id for item in heard)
        places = [place_of(each) for each in (first, sent[0], second, sent[1]) if each]
        known = [place for place in places if place is not None]
        assert known == sorted(set(known))
        assert len(known) == 4 or not self.tells_order
        assert all(isinstance(place_of(odd), int | None) for odd in _NOT_IDS)

    async def test_an_approval_does_not_count_by_arriving_after_a_later_question(
        self, stage: Stage, driver: Driver, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        if not (self.tells_time or self.tells_order):
            pytest.skip("only its arrival tells when a message was sent")
        chat, release = await driver.private_chat(), asyncio.Event()
        held = _hold_up(monkeypatch, "/approve", release)
        await stage.start()

        async def script(_: TurnRequest) -> AsyncGenerator[object, bool]:
            await eventually(lambda: held, "the approval to be written")
            await asyncio.sleep(0 if self.tells_order else _PAST_A_WHOLE_SECOND)
            yield f"verdict {(yield Ask('1', 'may I erase it'))}"

        async def write_twice() -> None:
            await driver.say(chat, "/approve")
            await release.wait()
            await driver.say(chat, "/deny")

        stage.script = script
        await driver.say(chat, "hello")
        await eventually(lambda: stage.requests, "the turn")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(write_twice())
            await stage.sees(chat, "may I erase it")
            release.set()
        assert (await stage.sees(chat, "verdict")).text.strip() == "verdict False"
