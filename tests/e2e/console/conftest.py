from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from tests.e2e.harness import ADMIN_TOKEN, PATIENCE
from tests.fakes.redis.server import installed

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
HOSTILE = '<img src=x onerror="window.ran=1"><script>window.ran=1</script> &amp; "quoted"'


@pytest.fixture
async def page():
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
    requests = [urlsplit(url.removeprefix("blob:")) for url in urls]
    assert {url.hostname for url in requests} == {"127.0.0.1"}
    assert len({url.port for url in requests}) == 1
    assert not [url for url in requests if ADMIN_TOKEN in url.path + url.query]


async def sign_in(page, gateway):
    await page.goto(f"{gateway.url}/console#token={ADMIN_TOKEN}")


async def assert_nothing_became_markup(page):
    assert await page.locator("body script, body img[src=x]").count() == 0
    assert await page.evaluate("() => window.ran") is None
