"""The console, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.e2e.behaviours import held, reply
from tests.e2e.console.conftest import (
    HOSTILE,
    assert_nothing_became_markup,
    button,
    link,
    sign_in,
    visit,
)
from turnkeeper import Cited, Deleted, Edited, Inbound


async def test_nothing_shows_without_the_token(page, embed, agent):
    token = "päss wörd+€"
    agent.behaviour = held
    gateway = await embed(server={"admin_token": token})
    await gateway.post("m1", "confidential")
    field = page.get_by_label("Admin token")

    await page.goto(f"{gateway.url}/#token=wrong")
    await expect(page.get_by_role("alert")).to_have_text("The gateway did not accept that token.")
    assert page.url == f"{gateway.url}/console"
    assert "confidential" not in await page.content()

    await expect(field).to_be_focused()
    await page.keyboard.insert_text(token)
    await page.keyboard.press("Enter")
    await expect(link(page, "confidential")).to_be_visible()
    await visit(page, "Chat")
    await expect(
        page.get_by_role("region", name="Chat").get_by_text("[adapters.web]")
    ).to_be_visible()

    await page.get_by_role("button", name="Sign out").click()
    await expect(field).to_be_visible()
    assert "confidential" not in await page.content()
    assert await page.evaluate("() => sessionStorage.length") == 0


async def test_a_turn_is_watched_parked_by_a_kill_retried_and_explained(page, run, agent, replies):
    agent.behaviour = held
    gateway = await run(recovery={"policy": "ask"})
    await gateway.post("m1", HOSTILE, chat="<i>c1")
    await agent.until(lambda: agent.running)
    await sign_in(page, gateway)
    live = page.get_by_role("region", name="Open turns")

    # A refresh that changes the list leaves focus and selection where they are.
    opener, facts = link(live, HOSTILE), "api · chat <i>c1"
    await opener.focus()
    await live.get_by_text(facts).evaluate("(it) => getSelection().selectAllChildren(it)")
    await gateway.post("m2", "next in line", chat="<i>c1")
    await expect(live.get_by_role("listitem")).to_contain_text(["In flight", "Queued"])
    assert await opener.evaluate("(it) => it === document.activeElement")
    assert await page.evaluate("() => getSelection().toString()") == facts

    agent.behaviour = reply
    await gateway.kill_and_restart()
    await link(page, "Parked 1").press("Enter")
    await button(page, f"Retry: {HOSTILE}").press("Enter")
    await expect(page.get_by_text("There are none.")).to_be_visible()
    await visit(page, "Overview")
    await expect(page.get_by_role("img", name="Throughput: 2 answers")).to_be_visible()
    assert [body["text"] for body in agent.requests] == [HOSTILE, "next in line", HOSTILE]

    search, sheet = page.get_by_role("searchbox"), page.get_by_role("dialog")
    await search.fill("<i>c1")
    await search.press("Enter")
    await link(page, HOSTILE).press("Enter")
    story = ["Stored and queued", "was cut short", "Parked", "Taken up again", "Answered"]
    await expect(sheet.get_by_role("listitem")).to_contain_text(story)
    await assert_nothing_became_markup(page)
    await page.keyboard.press("Escape")
    await expect(link(page, HOSTILE)).to_be_focused()


async def test_health_names_the_cause_and_a_stale_token_signs_the_page_out(page, embed, own_redis):
    gateway = await embed(store=own_redis.url)
    await sign_in(page, gateway)
    verdict = page.get_by_role("region", name="Health")
    await expect(verdict).to_contain_text("Everything is working")
    own_redis.kill()
    await expect(verdict).to_contain_text("The store is down")
    await expect(verdict.get_by_role("article")).to_contain_text("FixCheck that Redis is")
    await expect(page.get_by_text("Unknown while the store is down.")).to_be_visible()

    await page.evaluate("() => sessionStorage.setItem('token', 'no longer valid')")
    await expect(page.get_by_label("Admin token")).to_be_visible()


@pytest.mark.slow
async def test_an_edit_a_deletion_and_quoted_material_are_told_as_such(page, embed, agent):
    def said(id, text, **more):
        return Inbound(id=id, chat="c1", user="u1", text=text, **more)

    agent.behaviour = held
    gateway = await embed()
    quote = Cited(kind="reply", text=HOSTILE, author="Eve")
    await gateway.hand_over(said("m1", "first"), said("m2", "order 17", context=(quote,)))
    await agent.until(lambda: agent.running)
    await gateway.hand_over(Edited(id="e1", message=said("m2", "order 18")))
    await gateway.hand_over(Deleted(id="m0", chat="c1"))
    await sign_in(page, gateway)
    live, sheet = page.get_by_role("region", name="Open turns"), page.get_by_role("dialog")
    await expect(live.locator(".badge")).to_have_text(["In flight", "Queued"])
    await page.locator("#query").fill("c1")
    await page.keyboard.press("Enter")
    await expect(page.locator("#found .badge")).to_contain_text(["Deletion", "Edit"])

    await link(page, "order 18").click()
    await link(sheet, "Its message").click()
    await expect(sheet).to_contain_text(f"Replies toEve: “{HOSTILE}”")
    agent.behaviour = reply
    agent.release()
    await expect(sheet.locator(".said").first).to_have_text("order 18")
    await expect(sheet).to_contain_text("First readorder 17")
    await assert_nothing_became_markup(page)
