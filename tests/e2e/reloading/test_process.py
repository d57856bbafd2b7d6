"""SIGHUP to the real `turnkeeper run`."""

import asyncio
import os
import signal
import sys

import pytest

from tests.e2e.behaviours import held, python, reply
from tests.e2e.harness import (
    SECRET,
    WEBHOOK,
    GatewayProcess,
    eventually,
    merged,
    to_toml,
)
from tests.e2e.host.hosts import HostProcess
from tests.e2e.reloading.helpers import hang_up, reload, save
from tests.fakes.http_agent import FakeHttpAgent
from turnkeeper.core.record.codec import decode_timeline
from turnkeeper.core.record.timeline import Happening, current_outcome

WEBHOOK_CHATS, TELEGRAM_CHATS = tuple("abcdefgh"), (1, 2, 3, 4)


class Load:
    """Every chat writes without a pause, and every tenth turn lasts until after the next reload."""

    def __init__(self, gateway, telegram):
        self.sent = []
        self._gateway = gateway
        self._telegram = telegram
        self._has_reloaded = asyncio.Event()
        self._room = asyncio.Semaphore(60)  # So that a slow machine gets no endless backlog.
        self._held = 0
        self._is_over = False

    async def write(self, chat):
        while await self._room.acquire() and not self._is_over:
            self.sent.append(text := f"m{len(self.sent)}")
            if chat in TELEGRAM_CHATS:
                self._telegram.user_says(chat, text)
            else:
                assert (await self._gateway.post(text, text, chat)).status == 202

    async def answer(self, call):
        if call.body["text"].endswith("0") and not self._is_over:
            self._held += 1
            await self._has_reloaded.wait()
        await reply(call)
        self._room.release()

    async def holds_turns(self):
        return self._held

    def let_go(self, *, for_good):
        self._has_reloaded.set()
        self._has_reloaded, self._held, self._is_over = asyncio.Event(), 0, for_good


def everything_changed(number, agents, replies):
    has_extras = number % 2 == 0
    return {
        "turns": {"max_concurrent": 20 + number, "max_queued": 10_000},
        "agents": {
            "default": {"url": agents[has_extras].url},
            "extra": {"type": "http", "url": agents[0].url} if has_extras else None,
        },
        "adapters": {
            "api": {
                "reply_url": f"{replies.url}?reload={number}",
                "routes": {"a": "extra"} if has_extras else None,
            },
            "telegram": {"allow": ["*", number], "poll_timeout": 20 + number // 2},
            "extra": WEBHOOK if has_extras else None,
        },
    }


async def test_ten_reloads_and_a_bad_file_under_load_cut_no_turn_and_lose_no_message(
    either_store, run, agent, replies, telegram
):
    gateway = await run()
    load = Load(gateway, telegram)
    agent.behaviour = load.answer

    async def all_answers():
        found = replies.answers() + [it for chat in TELEGRAM_CHATS for it in telegram.texts(chat)]
        return len(found) >= len(load.sent) and found

    async with FakeHttpAgent(load.answer) as other:
        async with asyncio.TaskGroup() as writers:
            for chat in WEBHOOK_CHATS + TELEGRAM_CHATS:
                writers.create_task(load.write(chat))
            for number in range(11):
                await eventually(load.holds_turns)
                if number == 5:
                    (gateway.folder / "turnkeeper.toml").write_text("agents = [")
                    assert (await hang_up(gateway))["event"] == "reload failed"
                else:
                    await reload(gateway, **everything_changed(number, (agent, other), replies))
                load.let_go(for_good=number == 10)
        answers = await eventually(all_answers)
        await gateway.idle()

    attempts = [(it["text"], it["attempt"]) for it in agent.requests + other.requests]
    assert sorted(answers) == sorted(f"re: {text}" for text in load.sent)
    assert sorted(attempts) == sorted((text, 1) for text in load.sent)
    assert (bool(other.calls), replies.notices()) == (True, [])
    async with gateway.store() as store:
        for chat in WEBHOOK_CHATS + TELEGRAM_CHATS:
            for record in await store.find(f"chat:{chat}", len(load.sent)):
                entries = decode_timeline(record.entries)
                assert [it.event for it in entries].count(Happening.DISPATCHED) == 1
                assert current_outcome(entries).outcome == "answered"
    await gateway.health(lambda report: report["status"] == "ok")


async def test_a_bad_file_is_shown_until_a_good_one_and_changes_nothing(run):
    gateway = await run()
    file = gateway.folder / "turnkeeper.toml"
    closed = merged(gateway.settings, {"adapters": {"api": {"allow": []}}})
    faults = {
        "not valid TOML": "port = ",
        "turns.max_queud: unknown key": to_toml(merged(closed, {"turns": {"max_queud": 1}})),
        "the variable UNSET is not set": to_toml(closed | {"namespace": "${UNSET}"}),
        "there is no module `absent`": to_toml(merged(closed, {"agents": python("absent:it")})),
        "cannot read turnkeeper.toml": None,
    }
    for number, (words, text) in enumerate(faults.items()):
        file.write_text(text) if text else file.unlink()
        line, report = await hang_up(gateway), await gateway.health()

        [problem] = report["problems"]
        assert (line["level"], report["status"], problem["kind"]) == ("error", "degraded", "config")
        assert words in line["reason"]
        assert words in problem["cause"]
        assert await gateway.ask(f"m{number}") == ("answered", ["re: hello"])
    assert 'problems{kind="config"} 1' in (await gateway.request("GET", "/metrics")).data

    await reload(gateway, server={"port": 1})
    assert [line["keys"] for line in await gateway.logged("restart needed")] == ["server.port"]
    assert (await gateway.health())["causes"] == [
        "config: only a restart applies the change to server.port"
    ]
    await reload(gateway, server={"port": gateway.port})
    assert (await gateway.health())["status"] == "ok"


class WithFlags(GatewayProcess):
    def command(self):
        return [*super().command(), "--allow", "7"]


async def test_flags_still_win_and_the_env_file_is_read_again(gateways, tmp_path, telegram):
    (tmp_path / ".env").write_text("FRIENDS=8\n")
    gateway = await gateways(WithFlags, {"adapters": {"telegram": {"allow": "${FRIENDS}"}}}, ".")
    (tmp_path / ".env").write_text("FRIENDS=9\n")

    assert "rebuilt" not in await reload(gateway)
    for user in (7, 8, 9):
        telegram.user_says(user, "hello")
    await telegram.until(lambda: telegram.texts(7) == telegram.texts(9) == ["re: hello"])
    [refusal] = await gateway.logged("refused")
    assert refusal["user"] == "8"


TELLER = """
import logging

async def answer(request):
    logging.getLogger("library").warning("told %s", request.text)
    return "done"
"""


async def test_secrets_old_and_new_stay_out_of_the_log_whose_level_follows(run, tmp_path):
    (tmp_path / "teller.py").write_text(TELLER)
    gateway = await run(".", agents=python("teller:answer"), log={"level": "error"})
    save(
        gateway,
        log={"level": "info"},
        server={"admin_token": "the-next-token"},
        adapters={"api": {"secret": "the-next-secret"}},
    )
    gateway.send_signal(signal.SIGHUP)
    await gateway.logged("reloaded")

    body = {"id": "m1", "chat": "c1", "text": f"{SECRET} the-next-secret the-next-token"}
    assert (await gateway.post("m0")).status == 401
    await gateway.request("POST", "/adapters/api", "the-next-secret", json=body)
    await gateway.logged("told [redacted] [redacted] [redacted]")
    assert (await gateway.admin("GET", "/messages?q=m1")).status == 401
    assert (await gateway.request("GET", "/v1/messages?q=m1", "the-next-token")).status == 200


SLOW_IMPORT = """
import os, time

open("importing", "w").close()
while not os.path.exists("go"):
    time.sleep(0.02)

async def answer(request):
    return "imported"
"""


async def is_importing(folder):
    async def probe():
        return (folder / "importing").exists()

    await eventually(probe, "the import")


@pytest.mark.slow
async def test_a_signal_during_start_up_is_acted_on_after_it(tmp_path, settings):
    (tmp_path / "slow.py").write_text(SLOW_IMPORT)
    gateway = GatewayProcess(tmp_path, merged(settings, {"agents": python("slow:answer")}))
    try:
        await gateway.spawn()
        await is_importing(tmp_path)
        save(gateway, adapters={"second": WEBHOOK})
        gateway.send_signal(signal.SIGHUP)
        (tmp_path / "go").touch()
        assert (await gateway.logged("reloaded"))[0]["added"] == "adapters.second"
    finally:
        await gateway.close()


@pytest.mark.slow
async def test_a_slow_import_holds_up_no_turn_and_signals_meanwhile_make_one_more_reload(
    run, tmp_path
):
    (tmp_path / "slow.py").write_text(SLOW_IMPORT)
    gateway = await run(".")
    save(gateway, agents=python("slow:answer"))
    gateway.send_signal(signal.SIGHUP)
    await is_importing(tmp_path)
    save(gateway, adapters={"second": WEBHOOK})
    for number in range(3):
        gateway.send_signal(signal.SIGHUP)
        assert await gateway.ask(f"m{number}") == ("answered", ["re: hello"])

    (tmp_path / "go").touch()
    await gateway.logged("reloaded", 2)
    assert await gateway.ask("last", adapter="second") == ("answered", ["imported"])
    assert len(await gateway.logged("reloaded")) == 2


async def test_a_signal_during_the_drain_does_nothing(run, agent):
    agent.behaviour = held
    gateway = await run(recovery={"drain": "1h"})
    await gateway.post("m1")
    await agent.until(lambda: agent.running)
    gateway.send_signal(signal.SIGTERM)
    await gateway.logged("draining")
    gateway.send_signal(signal.SIGHUP)
    await gateway.health()
    agent.release()

    assert (await gateway.exited(), await gateway.outcome("m1")) == (0, "answered")
    assert "reloaded" not in gateway.output


@pytest.mark.slow
async def test_a_host_lives_through_the_signal_and_says_that_it_does_not_reload(gateways):
    host = await gateways(HostProcess, {}, "host")
    host.send_signal(signal.SIGHUP)
    await host.logged("a host does not reload; restart it to change its agent")
    assert await host.terminate() == 0


ON_A_TERMINAL = """
import fcntl, os, signal, sys, termios

os.setsid()
terminal = os.open(sys.argv[1], os.O_RDWR)
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
os.set_inheritable(terminal, True)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
os.execv(sys.argv[3], sys.argv[3:])
"""


@pytest.fixture
async def on_a_terminal(gateways):
    """Start a process, and return it with the far end of its terminal."""
    far, near = os.openpty()
    with os.fdopen(far, "rb") as window, os.fdopen(near, "rb"):

        async def start(kind, handling="SIG_DFL"):
            class Attached(kind):
                def command(self):
                    launcher = [sys.executable, "-c", ON_A_TERMINAL, os.ttyname(near), handling]
                    return launcher + super().command()

            return await gateways(Attached, {}, "."), window

        yield start


@pytest.mark.parametrize("kind", [GatewayProcess, HostProcess])
@pytest.mark.slow
async def test_closing_its_terminal_stops_it(on_a_terminal, kind):
    process, window = await on_a_terminal(kind)
    if kind is GatewayProcess:
        await reload(process)
    window.close()

    assert await process.exited() == 0
    assert process.logs[-1]["event"] == "stopped"


@pytest.mark.slow
async def test_under_nohup_it_outlives_its_terminal(on_a_terminal):
    gateway, window = await on_a_terminal(GatewayProcess, "SIG_IGN")
    window.close()
    await gateway.logged("reloaded")
    await reload(gateway)
    assert await gateway.ask("m1") == ("answered", ["re: hello"])
