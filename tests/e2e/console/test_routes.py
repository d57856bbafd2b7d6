"""The routes behind the page, and the line that links to it."""

import asyncio
import os
import pty
import re
import tomllib
from base64 import b64encode
from pathlib import Path

from tests.e2e.behaviours import NOTICES
from tests.e2e.console.conftest import WEB
from tests.e2e.harness import ADMIN_TOKEN, PATIENCE, TURNKEEPER, eventually
from turnkeeper.cli.setup import Flags, resolve
from turnkeeper.server.console.markdown import LONGEST
from turnkeeper_adapters.chat.web.adapter import MAX_TEXT
from turnkeeper_adapters.chat.web.transcript import MAX_FILE

PAGE = Path(__file__).parents[3] / "docs" / "console.md"


async def write(gateway, id, text):
    body = {"id": id, "chat": "c1", "text": text}
    return await gateway.request("POST", "/adapters/web", ADMIN_TOKEN, json=body)


async def read(gateway, **query):
    params = {"chat": "c1", **query}
    return await gateway.request("GET", "/adapters/web", ADMIN_TOKEN, params=params)


async def texts(gateway, count):
    async def probe():
        entries = (await read(gateway)).data["entries"]
        return len(entries) >= count and [entry["text"] for entry in entries]

    return await eventually(probe, f"{count} entries")


async def test_only_the_static_files_are_served_without_the_token(embed, agent):
    example = re.search(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    gateway = await embed(**tomllib.loads(example))
    body = {"id": "m1", "chat": "c1", "text": "hello"}
    for token in (None, "wrong"):
        for method, path in [
            ("GET", "/console/chats"),
            ("GET", "/console/chats?adapter=web&chat=c1"),
            ("GET", "/adapters/web?chat=c1"),
            ("GET", "/adapters/web?chat=c1&file=1"),
            ("POST", "/adapters/web"),
        ]:
            assert (await gateway.request(method, path, token, json=body)).status == 401
    assert (await read(gateway)).data["entries"] == []
    assert (await gateway.request("GET", "/console/__init__.py")).status == 404
    policy = (await gateway.request("GET", "/console/")).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")


async def test_any_replica_serves_the_transcript_and_says_when_nothing_is_new(embed, shared_redis):
    place = {"store": shared_redis.url, "namespace": "web-chat", "adapters": WEB}
    one, other = await embed("one", **place), await embed("other", **place)
    before = (await read(other)).data["version"]
    assert [(await write(each, "m1", "hello")).status for each in (one, other)] == [202, 200]
    await other.idle()
    news = (await read(other, since=before)).data
    assert [entry["kind"] for entry in news["entries"]] == ["user", "answer"]
    assert (await read(one, since=news["version"])).status == 204


async def test_forgetting_the_chat_empties_an_open_page(embed):
    gateway = await embed(adapters=WEB)
    await write(gateway, "m1", "hello")
    await gateway.idle()
    shown = (await read(gateway)).data
    await gateway.admin("DELETE", "/chats", params={"adapter": "web", "chat": "c1"})
    assert len(shown["entries"]) == 2
    assert (await read(gateway, since=shown["version"])).data["entries"] == []


async def test_what_is_too_large_is_explained_in_the_chat(embed, agent):
    file = {"name": "big.bin", "data": b64encode(bytes(MAX_FILE + 1)).decode()}
    agent.behaviour = lambda call: call.answer("", attachments=[file])
    gateway = await embed(adapters=WEB)
    await write(gateway, "m1", "x" * 200_001)
    await texts(gateway, 2)  # The notice would race the next message.
    await write(gateway, "m2", "a file, please")
    shown = await texts(gateway, 4)
    assert shown[:2] == ["x" * MAX_TEXT + "…", NOTICES["too_long"].format(limit=200_000)]
    assert "big.bin" in shown[3]
    assert "could not be sent" in shown[3]


async def test_markdown_is_read_a_share_at_a_time_and_once(embed, agent):
    async def for_the_page(**query):
        params = {"adapter": "web", "chat": "c1", **query}
        return await gateway.request("GET", "/console/chats", ADMIN_TOKEN, params=params)

    def read_in(page):
        return [each["markup"]["source"][0] for each in page["entries"] if "markup" in each]

    agent.behaviour = lambda call: call.answer(call.body["text"] * LONGEST)
    gateway = await embed(adapters={"web": {"stream": False}})
    for text in "ab":
        await write(gateway, text, text)
        await gateway.idle()
    first = (await for_the_page()).data
    assert (read_in(first), first["is_partial"]) == (["b"], True)
    second = (await for_the_page(known=first["entries"][-1]["digest"])).data
    assert (read_in(second), second["is_partial"]) == (["a"], False)
    assert (await for_the_page(since=second["version"])).status == 204
    assert (await for_the_page(adapter="api")).status == 404
    assert await texts(gateway, 4) == ["a", "a" * LONGEST, "b", "b" * LONGEST]


async def first_line(folder, *, terminal):
    reading, writing = pty.openpty() if terminal else os.pipe()
    process = await asyncio.create_subprocess_exec(
        TURNKEEPER, "run", "--port", "0", cwd=folder, stdout=writing, env=_bare_environment()
    )
    os.close(writing)
    try:
        async with asyncio.timeout(PATIENCE):
            return (await asyncio.to_thread(os.read, reading, 4096)).decode().splitlines()[0]
    finally:
        process.kill()
        await process.wait()
        os.close(reading)


def _bare_environment():
    return {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}


async def test_the_start_up_line_holds_the_token_only_on_a_terminal(tmp_path):
    logged, configured = tmp_path / "logged", tmp_path / "configured"
    logged.mkdir()
    configured.mkdir()
    config = '[server]\nadmin_token = "a token+&#"\n[agents.echo]\n[adapters.web]\n'
    (configured / "turnkeeper.toml").write_text(config)
    in_a_log, on_a_terminal = await asyncio.gather(
        first_line(logged, terminal=False), first_line(configured, terminal=True)
    )
    token_file = logged / ".turnkeeper/admin_token"
    assert in_a_log.endswith(f"/console (sign in with the token in {token_file})")
    assert token_file.read_text() not in in_a_log
    assert on_a_terminal.endswith("/console#token=a%20token%2B%26%23")


def test_allow_leaves_the_web_chat_open(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve(Flags(allow=["7"])).adapters["web"].settings.allow == {"*"}
