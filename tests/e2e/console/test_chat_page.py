"""The web chat, in Chromium."""

import re
from base64 import b64decode, b64encode

import pytest
from playwright.async_api import expect

from tests.e2e.behaviours import NOTICES
from tests.e2e.console.conftest import (
    HOSTILE,
    PHONE,
    WEB,
    assert_fits_the_width,
    assert_nothing_became_markup,
    button,
    click_twice,
    fail,
    lines,
    say,
    sign_in,
    visit,
)


def piece(words):
    return {"type": "text", "text": words}


async def test_an_answer_and_what_was_typed_meanwhile_survive_a_kill(page, run, agent):
    async def behaviour(call):
        if len(agent.calls) == 1:
            await call.stream({"type": "text", "text": "half an"})
            await call.hang()
        else:
            await call.answer(f"answer to {call.body['text']}")

    agent.behaviour = behaviour
    gateway = await run(adapters=WEB)
    await sign_in(page, gateway)
    await say(page, "first")
    await expect(lines(page)).to_have_text(["first", "half an"])
    await expect(page.get_by_text("Try to lose a message")).to_be_hidden()

    await gateway.kill()
    await say(page, "second")
    await expect(page.get_by_role("status")).to_have_text("Gateway is down")
    await expect(page.get_by_text("Will be sent when the gateway is back")).to_be_visible()
    # The page's next try would race the resumed turn, so it is kept from getting through first.
    inbox = f"{gateway.url}/adapters/web"
    await page.route(inbox, lambda route: route.abort())
    await gateway.start()
    whole = ["first", NOTICES["resumed"], "answer to first", "second", "answer to second"]
    await expect(lines(page)).to_have_text(whole[:-1])

    await page.unroute(inbox)
    await expect(lines(page)).to_have_text(whole)
    await expect(page.get_by_role("status")).to_have_text("Working")
    await page.reload()
    await expect(lines(page)).to_have_text(whole)
    assert [body["text"] for body in agent.requests] == ["first", "first", "second"]

    await page.get_by_role("link", name="Timeline").first.click()
    await expect(page.get_by_role("dialog")).to_contain_text("Attempt 1 was cut short")


async def test_hostile_text_files_and_buttons_on_a_phone_with_a_bad_connection(page, embed, agent):
    async def behaviour(call):
        if await call.ask(HOSTILE):
            file = {**call.body["attachments"][0], "name": "copy.html"}
            answer = {"type": "text", "text": HOSTILE}
            await call.stream(answer, {"type": "file", **file}, {"type": "done"})

    posts = []

    async def lose_the_first_ack(route):
        posts.append(route.request.post_data_json["id"])
        response = await route.fetch()
        await (route.abort() if len(posts) == 1 else route.fulfill(response=response))

    agent.behaviour = behaviour
    gateway = await embed(adapters={"web": {"stream": False}})
    await page.set_viewport_size(PHONE)
    inbox = f"{gateway.url}/adapters/web"
    await sign_in(page, gateway)
    async with page.expect_file_chooser() as choosing:
        await page.get_by_role("button", name="Attach").click()
    file = {"name": "<b>.txt", "mimeType": "text/plain", "buffer": b"\x00\xffnotes"}
    await (await choosing.value).set_files(file)
    await expect(page.get_by_role("button", name="Remove <b>.txt")).to_be_visible()
    text = HOSTILE + "w" * 300
    await page.route(inbox, lambda route: route.abort())
    await say(page, text)
    await page.reload()
    await expect(lines(page)).to_have_text([text])
    await page.route(inbox, lose_the_first_ack)

    await button(page, "Approve").press("Enter")
    async with page.expect_download() as downloading:
        await page.get_by_role("button", name="Download copy.html").click()
    assert (await (await downloading.value).path()).read_bytes() == file["buffer"]

    assert posts[0] == posts[1]
    [request] = agent.requests
    assert (request["text"], b64decode(request["attachments"][0]["data"])) == (text, file["buffer"])
    shown = await lines(page).all_text_contents()
    assert (shown.count(text), shown.count(HOSTILE.replace("&amp;", "&"))) == (1, 1)
    await assert_nothing_became_markup(page)
    await assert_fits_the_width(page)
    await visit(page, "Overview")
    await expect(page.locator("figcaption", has_text="Agent latency")).to_contain_text(
        re.compile(r"\d")
    )
    await assert_fits_the_width(page)


async def test_retry_under_the_first_of_two_failed_messages_runs_the_first(page, embed, agent):
    async def behaviour(call):
        if len(agent.calls) <= 2:
            await fail(call)
        else:
            await call.answer(f"answer to {call.body['text']}")

    agent.behaviour = behaviour
    await sign_in(page, await embed(adapters={"web": {"stream": False}}))
    retry = page.get_by_role("log").get_by_role("button", name="Retry")
    for count, text in enumerate(("first", "second"), 1):
        await say(page, text)
        await expect(retry).to_have_count(count)

    for each, text in ((retry.first, "first"), (retry.last, "second")):
        async with page.expect_request(lambda request: request.method == "POST") as posting:
            await each.press("Enter")
        assert (await posting.value).post_data_json["is_press"] is True
        await expect(lines(page).last).to_have_text(f"answer to {text}")
        await expect(each).to_be_disabled()
    assert [body["text"] for body in agent.requests] == ["first", "second", "first", "second"]


@pytest.mark.slow
async def test_an_agents_button_after_a_kill_and_a_reload_and_then_the_rate(page, run, agent):
    async def behaviour(call):
        sizes = [{"label": label, "value": f"v{n}"} for n, label in enumerate(("Small", HOSTILE))]
        pressed = call.body["pressed"]
        await (call.answer(f"Got {pressed}") if pressed else call.answer("Size?", buttons=sizes))

    agent.behaviour = behaviour
    table, notices = {"stream": False, "rate": "2/h"}, {"es": {"too_fast": "Más despacio."}}
    gateway = await run(adapters={"web": table}, notices=notices)
    await page.add_init_script("Object.defineProperty(navigator, 'language', {value: 'es-MX'})")
    await sign_in(page, gateway)
    await say(page, "a shirt")
    await expect(lines(page)).to_have_text(["a shirt", "Size?"])
    await gateway.idle()
    await gateway.kill_and_restart()
    await page.reload()

    inbox = f"{gateway.url}/adapters/web"
    await page.route(inbox, lambda route: route.abort())
    await page.get_by_role("button", name=HOSTILE).press("Enter")
    await expect(page.locator(".unsent .said")).to_have_text(HOSTILE)
    await page.unroute(inbox)
    whole = ["a shirt", "Size?", HOSTILE, "Got v1"]
    await expect(lines(page)).to_have_text(whole)
    assert (agent.requests[1]["text"], agent.requests[1]["sender"]["language"]) == (
        HOSTILE,
        "es-MX",
    )

    await say(page, "more")
    await expect(lines(page)).to_have_text([*whole, "more", "Más despacio."])
    await say(page, "and more")
    await expect(page.get_by_role("link", name="Timeline")).to_have_count(4)
    await page.wait_for_function("() => sessionStorage.outbox === '[]'")
    await page.reload()
    await expect(lines(page)).to_have_text([*whole, "more", "Más despacio.", "and more"])
    assert len(agent.requests) == 2
    await assert_nothing_became_markup(page)

    await page.get_by_role("link", name="Timeline").nth(1).click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"Pressed “{HOSTILE}”")


async def test_markdown_is_rendered_as_it_streams_and_read_at_any_width(page, embed, agent):
    code = f"if a < b:\n    print('{'wide ' * 40}')"
    table = f"| Name |{' Column |' * 12}\n|---|{'--:|' * 12}\n| **Ada** |{' 1 |' * 12}"
    rest = (
        "- [docs](https://docs.invalid/a)\n- [run](javascript:ran=1)\n- ![cat](https://c.invalid/c)"
    )

    async def behaviour(call):
        await call.stream(piece(f"{table}\n\n```python\n{code}"))
        await call.hang()
        await call.stream(piece(f"\n```\n{rest}\n\n{HOSTILE}"), {"type": "done"})

    agent.behaviour = behaviour
    await page.context.grant_permissions(["clipboard-read"])
    await sign_in(page, await embed(adapters=WEB))
    await say(page, "**not bold**")
    log = page.get_by_role("log")
    await expect(log.get_by_role("cell").locator("strong")).to_have_text("Ada")
    assert await log.locator("pre").text_content() == code
    assert (await log.bounding_box())["width"] >= 720

    agent.release()
    await expect(log.get_by_role("listitem")).to_have_text(
        ["docs", "run (javascript:ran=1)", "cat"]
    )
    await expect(lines(page).first).to_have_text("**not bold**")
    links = await log.locator(".markup a").evaluate_all("all => all.map((it) => [it.href, it.rel])")
    hrefs = ("https://docs.invalid/a", "https://c.invalid/c")
    assert links == [[href, "noopener noreferrer"] for href in hrefs]
    await assert_nothing_became_markup(page)
    await button(log, "Copy the code").press("Enter")
    assert await page.evaluate("() => navigator.clipboard.readText()") == code
    await page.set_viewport_size(PHONE)
    await assert_fits_the_width(page)


@pytest.mark.slow
async def test_an_answer_with_large_files_leaves_the_chat_whole(page, embed, agent):
    contents = [bytes([n]) * 400 * 1024 for n in range(4)]
    files = [{"name": f"{n}.bin", "data": b64encode(it).decode()} for n, it in enumerate(contents)]
    agent.behaviour = lambda call: call.answer("here they are", attachments=files)
    await sign_in(page, await embed(adapters=WEB))
    await say(page, "four files, please")
    await expect(button(page, "Download")).to_have_count(4)
    await expect(lines(page)).to_have_text(["four files, please", "here they are"])
    async with page.expect_download() as downloading:
        await button(page, "Download 0.bin").press("Enter")
    assert (await (await downloading.value).path()).read_bytes() == contents[0]


async def test_the_pane_follows_a_long_stream_and_ends_with_its_question(page, embed, agent):
    async def behaviour(call):
        for number in range(3):
            await call.stream(piece("a line of the answer\n" * 1250 + f"\nend {number}\n\n"))
            await call.hang()
        await call.ask("May I?")

    agent.behaviour = behaviour
    await sign_in(page, await embed(adapters=WEB))
    await say(page, "a long one")
    await expect(page.get_by_text("end 0")).to_be_in_viewport()
    await page.get_by_role("textbox", name="Message").fill("a\ndraft\nof four\nlines")
    agent.release()
    await expect(page.get_by_text("end 1")).to_be_in_viewport()

    await page.get_by_role("group", name="Scroll the conversation").press("Home")
    await expect(lines(page).first).to_be_in_viewport()
    agent.release()
    await expect(page.get_by_text("end 2")).to_be_attached()
    await expect(lines(page).first).to_be_in_viewport()
    await button(page, "Jump to the latest").press("Enter")

    agent.release()
    await expect(lines(page).last).to_contain_text("May I?")
    await expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
    await button(page, "Stop the answer").press("Enter")
    await expect(lines(page).last).to_have_text(NOTICES["stopped_by_operator"])
    await expect(button(page, "Approve")).to_be_disabled()


@pytest.mark.slow
async def test_a_second_click_does_not_approve_the_next_question(page, embed, agent):
    async def behaviour(call):
        await call.answer(str([await call.ask(question) for question in ("Read?", "Erase?")]))

    agent.behaviour = lambda call: call.stream(piece("filler\n" * 40), {"type": "done"})
    await sign_in(page, await embed(adapters={"web": {"stream": False}}))
    await say(page, "fill the pane")
    await expect(lines(page)).to_have_count(2)
    agent.behaviour = behaviour
    await say(page, "go")
    approve = button(page, "Approve")
    await click_twice(page, approve.first, approve.nth(1))
    await expect(approve.first).to_be_disabled()
    await button(page, "Deny").nth(1).press("Enter")
    await agent.until(lambda: len(agent.decisions) == 2)
    assert [each["approved"] for each in agent.decisions] == [True, False]


async def test_a_draft_is_kept_over_a_reload_and_past_a_limit(page, embed, agent):
    async def attach(name, size):
        async with page.expect_file_chooser() as choosing:
            await button(page, "Attach").press("Enter")
        file = {"name": name, "mimeType": "text/plain", "buffer": b"x" * size}
        await (await choosing.value).set_files(file)

    await sign_in(page, await embed(adapters=WEB, limits={"text": 20, "attachments": 2}))
    await expect(page.get_by_text("Talk to your agent", exact=True)).to_be_visible()
    field, problem = page.get_by_role("textbox", name="Message"), page.get_by_role("alert")
    await say(page, "x" * 21)
    await expect(problem).to_contain_text("up to 20 characters, and this has 21")
    await attach("big.txt", 512 * 1024 + 1)
    await expect(problem).to_have_text("big.txt was not attached. A file may have up to 512 KB.")
    for name in ("a.txt", "b.txt"):
        await attach(name, 1)
        await expect(button(page, f"Remove {name}")).to_be_visible()
    await attach("c.txt", 1)
    await expect(problem).to_have_text("c.txt was not attached. A message may have up to 2 files.")

    await page.reload()
    await expect(field).to_have_value("x" * 21)
    await expect(button(page, "Remove")).to_have_text(["a.txt ×", "b.txt ×"])  # noqa: RUF001
    await say(page, "🙂" * 20)
    [request] = await agent.until(lambda: agent.requests)
    assert [file["name"] for file in request["attachments"]] == ["a.txt", "b.txt"]
    await page.reload()
    await expect(lines(page).first).to_have_text("🙂" * 20)
    await expect(field).to_have_value("")


async def test_the_chat_names_what_is_really_down(page, embed, own_redis):
    echo = {"default": {"type": "echo", "url": None}}
    await sign_in(page, await embed(agents=echo, adapters=WEB, store=own_redis.url))
    tip, trouble = page.get_by_text("Try to lose a message"), page.get_by_role("alert")
    await expect(tip).to_be_visible()
    await button(page, "Dismiss the tip").press("Enter")

    await page.context.set_offline(True)
    await say(page, "one")
    await expect(trouble).to_contain_text("This browser is offline.")
    await expect(page.get_by_role("status")).to_have_text("Offline")
    await page.context.set_offline(False)
    await expect(lines(page)).to_have_text(["one", "You said: one"])

    own_redis.kill()
    await page.reload()
    await expect(trouble).to_contain_text("The store is down: ")
    await expect(page.get_by_text("Talk to your agent", exact=True)).to_be_hidden()
    await say(page, "two")
    await expect(page.get_by_text("Will be sent when the store is back")).to_be_visible()
    own_redis.start()
    await expect(lines(page)).to_have_text(["one", "You said: one", "two", "You said: two"])
    await expect(trouble).to_have_count(0)
    await expect(tip).to_be_hidden()
