"""An operator's jobs in the console, in Chromium."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.e2e.behaviours import NOTICES, held, reply
from tests.e2e.console.conftest import (
    HOSTILE,
    PHONE,
    assert_fits_the_width,
    assert_nothing_became_markup,
    button,
    click_twice,
    fail,
    link,
    sign_in,
    visit,
)
from tests.e2e.harness import ADMIN_TOKEN


def rows(page):
    return page.get_by_role("group", name="List").get_by_role("listitem")


async def post_each(gateway, numbers, chats):
    await asyncio.gather(*(gateway.post(f"m{n}", f"text {n}", f"c{n % chats}") for n in numbers))


async def counted(gateway, **counts):
    await gateway.health(lambda report: counts.items() <= report["turns"].items())


async def test_failed_and_undeliverable_are_counted_and_retried(page, embed, agent, telegram):
    agent.behaviour = lambda call: (fail if "fails" in call.body["text"] else reply)(call)
    gateway = await embed()
    telegram.user_says(1, "fails")
    telegram.user_says(2, "bounces")
    telegram.block(2, True)
    await gateway.post("m3", "fails elsewhere")
    await counted(gateway, failed=2, undeliverable=1)
    await sign_in(page, gateway)
    await expect(link(page, "Messages 3 unanswered")).to_be_visible()
    causes = page.get_by_role("region", name="Unanswered, by cause")
    await expect(causes.get_by_role("listitem")).to_have_count(3)
    await link(page, "Undeliverable 1").press("Enter")
    await expect(rows(page)).to_contain_text(["bounces"])

    agent.behaviour = reply
    telegram.block(2, False)
    await button(page, "Retry all").press("Enter")
    dialog = page.get_by_role("dialog")
    await expect(button(dialog, "Retry 1 message")).to_be_visible()
    await dialog.get_by_label("Outcome").select_option("Any")
    await expect(button(dialog, "Retry 3 messages")).to_be_visible()
    await dialog.get_by_label("Adapter").select_option("telegram")
    await dialog.get_by_label("Unanswered since").select_option("An hour ago")
    await expect(button(dialog, "Retry 2 messages")).to_be_visible()
    await button(dialog, "Retry 2 messages").press("Enter")
    await expect(dialog).to_contain_text("Retried 2 of 2.")
    await page.keyboard.press("Enter")
    await telegram.until(lambda: {"re: bounces", "re: fails"} <= set(telegram.texts()))

    await link(page, "Failed 1").press("Enter")
    await button(page, "Dismiss: fails elsewhere").press("Enter")
    await expect(page.get_by_text("There are none.")).to_be_visible()
    await counted(gateway, failed=0, undeliverable=0)
    assert [body["text"] for body in agent.requests].count("fails elsewhere") == 1


async def test_an_open_turn_says_what_it_waits_for_and_can_be_stopped(page, embed, agent, replies):
    async def behaviour(call):
        if call.body["text"] != "stuck":
            return await reply(call)
        await call.stream({"type": "tool", "id": "t1", "title": HOSTILE, "status": "running"})
        return await call.hang()

    agent.behaviour = behaviour
    replies.behaviour = lambda call: call.status(503 if call.body["chat"] == "jammed" else 200)
    gateway = await embed()
    for id, text, chat in [("m1", "stuck", "c1"), ("m2", "next", "c1"), ("m3", "unsent", "jammed")]:
        await gateway.post(id, text, chat)
    await sign_in(page, gateway)
    live, sheet = page.get_by_role("region", name="Open turns"), page.get_by_role("dialog")
    waits = [f"is running {HOSTILE}", "queued behind an earlier turn", "Sending has failed"]
    await expect(live.get_by_role("listitem")).to_contain_text(waits)
    wait = sheet.get_by_role("region", name="What it waits for")

    await link(live, "unsent").press("Enter")
    await expect(wait.get_by_role("term")).to_have_text(["Next try", "Deadline"])
    await page.keyboard.press("Escape")
    await link(live, "next").press("Enter")
    await link(wait, "The message that holds it up").press("Enter")
    await expect(wait.get_by_role("term")).to_have_text(["Tools", "Last sign of life", "Deadline"])
    await assert_nothing_became_markup(page)
    await button(sheet, "Stop: stuck").press("Enter")
    await expect(sheet.locator(".badge")).to_have_text("Stopped")
    await replies.until(lambda: replies.answers("c1") == ["re: next"])
    assert replies.notices("c1") == [NOTICES["stopped_by_operator"]]


@pytest.mark.slow
async def test_health_and_the_timeline_move_on_once_the_agent_takes_the_turn(page, embed, agent):
    async def takes_it(call):
        await call.stream({"type": "committed"})
        await call.hang()

    agent.behaviour = lambda call: call.status(503, headers={"Retry-After": "0"})
    gateway = await embed()
    await gateway.post("m1", "hello")
    await sign_in(page, gateway)
    health, sheet = page.get_by_role("region", name="Health"), page.get_by_role("dialog")
    await expect(health).to_contain_text(re.compile("“default” is down.*503.*1 message is waiting"))
    await agent.until(lambda: len(agent.calls) >= 3)

    agent.behaviour = takes_it
    await expect(health).to_contain_text("Everything is working")
    await link(page, "hello").press("Enter")
    await expect(sheet).to_contain_text("has the turn")
    await expect(sheet.get_by_role("listitem").last).not_to_contain_text("503")


@pytest.mark.slow
async def test_one_users_old_failure_is_found_and_its_link_shared(page, embed, agent):
    agent.behaviour = lambda call: (fail if call.body["text"] == "old" else reply)(call)
    gateway = await embed()
    await gateway.ask("a", "old", user="1", sender={"name": "Ada"})
    await asyncio.gather(*(gateway.ask(f"m{n}", "newer", f"c{n}", user="1") for n in range(70)))
    await gateway.ask("1", "somebody else's", user="2")
    await sign_in(page, gateway)
    await page.get_by_role("searchbox").fill("1")
    await page.keyboard.press("Enter")
    await expect(rows(page).first).to_contain_text(re.compile("somebody else's.*User 2"))
    await page.get_by_role("link", name="user", exact=True).press("Enter")
    await expect(rows(page).first).to_contain_text(re.compile("newer.*User 1"))
    await link(page, "Next").press("Enter")
    await expect(rows(page)).to_have_count(21)
    await expect(rows(page).last).to_contain_text(re.compile(r"old.*Ada \(1\)"))
    await page.get_by_role("link", name="Unanswered", exact=True).press("Enter")
    await expect(rows(page)).to_have_count(1)
    await link(page, "old").press("Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("it broke")

    shared = page.url
    assert ADMIN_TOKEN not in shared
    await page.evaluate("() => sessionStorage.clear()")
    await page.reload()
    await page.get_by_label("Admin token").fill(ADMIN_TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("it broke")
    await page.keyboard.press("Escape")
    await expect(rows(page)).to_contain_text(["old"])
    await expect(page.get_by_role("searchbox")).to_have_value("user:1")


async def test_pressing_retry_twice_does_not_run_the_next_row(page, embed, agent):
    agent.behaviour = fail
    gateway = await embed()
    for text in ("one", "two", "three", "four"):
        await gateway.ask(text, text, text)
    agent.behaviour = reply
    await sign_in(page, gateway, "Messages")
    once_more = await click_twice(page, button(page, "Retry: one"), button(page, "Retry: two"))
    assert [body["text"] for body in agent.requests[4:]] == ["one"]
    await once_more()
    await expect(rows(page)).to_have_count(2)

    # When its row goes, the focus moves to where Enter changes nothing.
    await button(page, "Retry: three").press("Enter")
    await expect(link(page, "four")).to_be_focused()
    assert [body["text"] for body in agent.requests[4:]] == ["one", "two", "three"]


async def test_every_row_is_in_reach_and_a_cancelled_retry_can_be_asked_again(page, embed, agent):
    agent.behaviour = fail
    gateway = await embed()
    await gateway.ask("first", "it failed", "c0")
    agent.behaviour = held
    await post_each(gateway, range(55), chats=55)
    await counted(gateway, in_flight=55)
    await sign_in(page, gateway)
    await link(page, "See all").press("Enter")
    await link(page, "Last").press("Enter")
    await expect(rows(page)).to_have_count(5)

    await link(page, "Failed 1").press("Enter")
    await button(page, "Retry: it failed").press("Enter")
    await expect(button(page, "Retry queued: it failed")).to_be_focused()
    await page.reload()
    await expect(button(page, "Retry queued: it failed")).to_be_disabled()
    await expect(button(page, "Retry queued")).to_have_css("border-style", "dashed")
    await gateway.post("stop", "/stop", "c0")
    await expect(button(page, "Retry: it failed")).to_be_enabled()
    await button(page, "Retry: it failed").press("Enter")
    await agent.until(lambda: agent.requests[-1]["text"] == "it failed")


@pytest.mark.slow
async def test_a_transcript_is_read_and_downloaded_and_tokens_are_told_apart(page, embed, agent):
    async def behaviour(call):
        await call.stream(
            {"type": "usage", "input_tokens": 1000, "output_tokens": len(agent.calls)}
        )
        if len(agent.calls) == 1:
            await fail(call)
        else:
            await call.stream({"type": "text", "text": "an answer"}, {"type": "done"})

    agent.behaviour = behaviour
    gateway = await embed()
    await gateway.ask("m1", HOSTILE, "a/b#c", sender={"name": "Ada"})
    await sign_in(page, gateway, "Messages")
    await button(page, "Retry:").press("Enter")
    await visit(page, "Transcripts")
    await link(page, "Chat a/b#c").press("Enter")
    said = [HOSTILE, NOTICES["failed"], "an answer"]
    await expect(rows(page).locator(".said")).to_have_text(said)
    await assert_nothing_became_markup(page)

    async def download(name):
        async with page.expect_download() as downloading:
            await button(page, f"Download {name}").press("Enter")
        return (await (await downloading.value).path()).read_text()

    assert [line["text"] for line in json.loads(await download("JSON"))] == said
    assert f" Ada (user)\n  {HOSTILE}\n" in await download("text")
    await link(page, "Timeline").first.press("Enter")
    tokens = page.get_by_role("table", name="Tokens").locator("tbody tr > *")
    apart = ["Attempt 1", "1,000", "1", "Attempt 1, a repeat", "1,000", "2"]
    await expect(tokens).to_have_text([*apart, "In all", "2,000", "3"])


@pytest.mark.parametrize(
    ("count", "chats"), [(6, 2), pytest.param(1000, 100, marks=pytest.mark.slow)]
)
async def test_an_outage_is_one_statement_and_one_button(page, run, agent, replies, count, chats):
    agent.behaviour = lambda call: call.status(401)
    gateway = await run()
    for start in range(0, count, chats):
        await post_each(gateway, range(start, start + chats), chats)
        await gateway.idle()
    await sign_in(page, gateway)
    outage = page.get_by_role("article", name="The agent “default” is down")
    await expect(outage.get_by_role("term")).to_have_text(["Since", "Cause", "Effect", "Fix"])
    await expect(outage).to_contain_text(f"{count:,} messages in {chats} chats went unanswered.")
    await expect(button(page, "Retry")).to_have_count(1)
    for size in ({"width": 990, "height": 700}, PHONE):
        await page.set_viewport_size(size)
        await assert_fits_the_width(page)
    await visit(page, "Messages")
    if count > 50:
        await link(page, "Last").press("Enter")
        await expect(page.get_by_role("navigation", name="Pages")).to_contain_text("1,000 of 1,000")
    await expect(rows(page)).to_have_count(min(count, 50))
    await assert_fits_the_width(page)

    await visit(page, "Overview")
    agent.behaviour = reply
    await button(outage, "Retry").press("Enter")
    dialog = page.get_by_role("dialog")
    await button(dialog, f"Retry {count:,} messages").press("Enter")
    await expect(dialog).to_contain_text(f"Retried {count:,} of {count:,}.")
    await expect(dialog.get_by_role("progressbar")).to_have_attribute("value", str(count))
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Everything is working")).to_be_visible()
    await replies.until(lambda: len(replies.answers()) == count)
    assert len(agent.calls) == 2 * count
    assert await page.evaluate("() => document.activeElement !== document.body")


@pytest.mark.slow
async def test_retrying_more_than_a_chats_queue_holds_waits_for_room(page, embed, agent, replies):
    agent.behaviour = fail
    gateway = await embed(turns={"max_queued": 2})
    for n in range(6):
        await gateway.ask(f"m{n}", str(n))
    agent.behaviour = held
    await sign_in(page, gateway, "Messages")
    await button(page, "Retry all").press("Enter")
    dialog = page.get_by_role("dialog")
    await button(dialog, "Retry 6 messages").press("Enter")
    await expect(dialog).to_contain_text("Waiting for room")
    agent.behaviour = reply
    agent.release()
    await expect(dialog).to_contain_text("Retried 6 of 6.")
    await replies.until(lambda: replies.answers() == [f"re: {n}" for n in range(6)])
