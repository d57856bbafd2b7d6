"""SIGKILL before and after each write that follows an edit, a deletion or a press.

Each scene is played again and again, with the kill one point later, until it ends unharmed.
"""

import asyncio
from contextlib import suppress
from itertools import count

import aiohttp
import pytest

from tests.e2e.harness import GatewayProcess
from tests.e2e.platforms.kill import ends_with
from tests.fakes.slack.driver import EventsApiDriver
from turnkeeper.testing import eventually
from turnkeeper.testing.stage import sees

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

AGENT = """
import asyncio, os, signal
from pathlib import Path
from tempfile import NamedTemporaryFile

from turnkeeper import Buttons, Choice
from turnkeeper.store.redis.store import RedisStore
from turnkeeper.store.sqlite.store import SqliteStore

FUSE = Path("fuse")

def burn():
    if FUSE.exists():
        if (left := int(FUSE.read_text())) == 0:
            FUSE.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        FUSE.write_text(str(left - 1))

def fused(write):
    async def between_two_points(*args, **options):
        with NamedTemporaryFile(dir=".", prefix=f"writing-{os.getpid()}-"):
            burn()
            result = await write(*args, **options)
            burn()
        return result
    return between_two_points

for store in (RedisStore, SqliteStore):
    store.accept, store.commit = fused(store.accept), fused(store.commit)

async def answer(request):
    with Path(f"{request.chat}.prompts").open("a") as prompts:
        print(request.text, file=prompts)
    while request.text == "first" and not Path(f"{request.chat}.go").exists():
        await asyncio.sleep(0.02)
    yield f"got {request.text} {request.pressed or ''}"
    if request.text == "a shirt":
        yield Buttons((Choice("Small", "s"), Choice("Large", "l")))
"""


class Scene:
    def __init__(self, gateway, driver, chat, point):
        self.gateway, self.driver, self.chat, self._point = gateway, driver, chat, point

    @property
    def prompts(self):
        file = self.gateway.folder / f"{self.chat.id}.prompts"
        return file.read_text().splitlines() if file.exists() else []

    async def acknowledged(self):
        await eventually(lambda: not self.driver.slack.deliveries.pending, "the acknowledgements")

    async def queue(self, *texts):
        """Behind a turn that lasts until `go`. Returns the ids of all."""
        ids = [await self.driver.say(self.chat, text) for text in ("first", *texts)]
        await self.acknowledged()
        await eventually(lambda: self.prompts, "the first turn")
        return ids

    def go(self):
        (self.gateway.folder / f"{self.chat.id}.go").touch()

    def light_fuse(self):
        laid = self.gateway.folder / "laid"
        laid.write_text(str(self._point))
        laid.rename(self.gateway.folder / "fuse")


async def an_edit(scene):
    _, waiting = await scene.queue("order 17")
    scene.light_fuse()
    await scene.driver.edit(scene.chat, waiting, "order 18")
    await scene.acknowledged()
    scene.go()
    return ["first", "order 18"], ["got first", "got order 18"]


async def two_deletions(scene):
    running, waiting, _ = await scene.queue("second", "last")
    scene.light_fuse()
    await scene.driver.delete(scene.chat, waiting)
    await scene.driver.delete(scene.chat, running)
    return ["first", "last"], ["got last"]


async def a_press(scene):
    await scene.driver.say(scene.chat, "a shirt")
    await ends_with(scene.gateway, scene.driver, scene.chat, "got a shirt")
    question = await sees(scene.driver, scene.chat, "got a shirt")
    scene.light_fuse()
    await scene.driver.press(scene.chat, question, question.buttons[1])
    return ["a shirt", "Large"], ["got a shirt", "got Large l"]


async def outlives(gateway, play):
    """Start the gateway again if it dies meanwhile. Returns whether it lived."""
    playing, dying = asyncio.create_task(play), asyncio.create_task(gateway.process.wait())
    try:
        await asyncio.wait([playing, dying], return_when=asyncio.FIRST_COMPLETED)
        if has_died := dying.done():
            await gateway.exited()
            await gateway.start()
        await playing
        return not has_died
    finally:
        playing.cancel()
        dying.cancel()


@pytest.mark.parametrize(("act", "writes"), [(an_edit, 5), (two_deletions, 5), (a_press, 4)])
async def test_there_is_one_outcome_wherever_the_kill_comes(act, writes, either_store, tmp_path):
    (tmp_path / "fused.py").write_text(AGENT)
    agents = {"default": {"type": "python", "target": "fused:answer"}}
    settings = {**either_store, "agents": agents, "recovery": {"announce": False}}

    async def play(scene):
        prompts, answers = await act(scene)
        await sees(driver, scene.chat, answers[-1])
        await eventually(is_idle, "all work to end")
        assert list(dict.fromkeys(scene.prompts)) == prompts
        assert [message.text.strip() for message in await driver.shown(scene.chat)] == answers

    async def is_idle():
        with suppress(aiohttp.ClientError):
            await gateway.idle()
            # The store shows the last write before the point after it is reached.
            return not any(tmp_path.glob(f"writing-{gateway.process.pid}-*"))

    async with EventsApiDriver() as driver:
        gateway = GatewayProcess(tmp_path, settings)
        table = {"allow": ["*"], "stream": False, **driver.settings(f"{gateway.url}/adapters/chat")}
        gateway.configure(adapters={"chat": table})
        async with gateway:
            for point in count():
                scene = Scene(gateway, driver, await driver.private_chat(), point)
                if await outlives(gateway, play(scene)):
                    break
    assert point >= 2 * writes
