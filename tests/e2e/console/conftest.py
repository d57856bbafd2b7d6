from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.contract.chat import pacing
from tests.e2e.harness import ADMIN_TOKEN, PATIENCE, eventually
from tests.fakes.redis.server import installed

FEATURES_OFF = [
    # The address bar's own pages, which cost more to load than ours.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
    # Playwright's, whose flag this one replaces.
    *("AimEnabled", "AvoidCorsURLLoaderRestartOnRedirect", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("DestroyProfileOnBrowserClose", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades"),
    *("LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints"),
    *("PaintHolding", "PreconnectToSearch", "ThirdPartyStoragePartitioning"),
]
QUIET_FLAGS = [
    f"--disable-features={','.join(FEATURES_OFF)}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WEB = {"web": {}}
PHONE = {"width": 340, "height": 700}
HOSTILE = '<img src=x onerror="window.ran=1"><script>window.ran=1</script> &amp; "quoted"'


eager = pacing.eager


@pytest.fixture
async def page(caplog, eager):
    """Whatever the test, the page raises nothing, keeps to its policy, and calls only its host."""
    chromium = installed("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)
        page = await browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        await browser.close()
    assert [error for error in errors if not error.startswith("Failed to load resource")] == []
    assert "internal error" not in repr([it.getMessage() for it in caplog.get_records("call")])
    requests = [urlsplit(url.removeprefix("blob:")) for url in urls]
    assert {url.hostname for url in requests} == {"127.0.0.1"}
    assert len({url.port for url in requests}) == 1
    assert not [url for url in requests if ADMIN_TOKEN in url.path + url.query]


async def sign_in(page, gateway, view=None):
    await page.goto(f"{gateway.url}/console#token={ADMIN_TOKEN}")
    if view:
        await visit(page, view)


async def visit(page, view):
    await expect(page.locator("#views [aria-current]")).to_be_visible()
    await page.get_by_role("navigation", name="Views").get_by_role("link", name=view).press("Enter")


async def say(page, text):
    field = page.get_by_role("textbox", name="Message")
    await field.fill(text)
    await field.press("Enter")


def lines(page):
    return page.get_by_role("log").locator(".said, .markup")


def button(within, name):
    return within.get_by_role("button", name=name)


def link(within, name):
    return within.get_by_role("link", name=name)


async def fail(call):
    await call.stream({"type": "error", "message": "it broke"})


async def click_twice(page, first, second):
    """Click `first`, and the same spot as soon as `second` has moved there, however slow that is.

    Returns a function that lets a moment pass, and clicks once more.
    """
    await page.evaluate("() => { window.now = performance.now(); performance.now = () => now; }")
    await first.hover()
    await page.mouse.down()
    await page.mouse.up()
    is_there = "it => it.matches(':hover')"
    await eventually(lambda: second.evaluate(is_there), "the button to move under the pointer")
    await page.mouse.down()
    await page.mouse.up()
    await expect(page.locator("#toast")).to_contain_text("only just moved")

    async def once_more():
        await page.evaluate("() => { now += 2000; }")
        await page.mouse.down()
        await page.mouse.up()

    return once_more


async def assert_fits_the_width(page):
    wider = """() => [...document.querySelectorAll("html, .page, #pane, dialog")]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id)"""
    assert await page.evaluate(wider) == []


async def assert_nothing_became_markup(page):
    assert await page.locator("body script, body img[src=x]").count() == 0
    assert await page.evaluate("() => window.ran") is None
