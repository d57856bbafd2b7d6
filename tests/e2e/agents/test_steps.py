"""The example of steps, and sync ones, through real kills."""

import shutil
import tomllib
from pathlib import Path

from tests.e2e.harness import eventually
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

EXAMPLE = Path(__file__).parents[3] / "examples" / "steps"
BLOCKING = """
import asyncio, pathlib, time
from turnkeeper import durable

@durable(once=True)
def charge(amount: int) -> int:
    with pathlib.Path(__file__).with_name("charges").open("a") as file:
        file.write(f"{amount}\\n")
    time.sleep(600 if amount == 2 else 0)
    return amount

async def answer(request):
    return str([await asyncio.to_thread(charge, amount) for amount in (1, 2)])
"""


def agents(target):
    return {"default": {"type": "python", "target": target, "url": None}}


def test_the_docs_show_the_example():
    code, config = ((EXAMPLE / name).read_text() for name in ("shop.py", "turnkeeper.toml"))
    readme, page = (
        (EXAMPLE.parents[1] / name).read_text() for name in ("README.md", "docs/steps.md")
    )
    assert (code in readme, code in page, config in page) == (True, True, True)


async def test_the_example_refunds_once_through_a_kill(run, replies, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "gateway")
    shop = tmp_path / "gateway" / "shop.py"
    only_until_killed = "sleep(600 if request.attempt == 1 else 0)"
    shop.write_text(shop.read_text().replace("sleep(5)", only_until_killed))
    config = tomllib.loads((EXAMPLE / "turnkeeper.toml").read_text())
    gateway = await run(agents=agents(config["agents"]["default"]["target"]))
    await gateway.post("m1", "A-17")
    await gateway.notified("m1")
    await gateway.kill_and_restart()

    assert await gateway.outcome("m1") == "answered"
    assert replies.texts() == ["Nearly there…", NOTICES["resumed"], "Refunded A-17."]
    assert gateway.output.count("refunding A-17") == 1


async def test_another_replica_starts_no_once_step_again(run, replies, shared_redis, tmp_path):
    (tmp_path / "till.py").write_text(BLOCKING)
    charges = tmp_path / "charges"
    settings = {
        "env": {"PYTHONPATH": str(tmp_path)},
        "agents": agents("till:answer"),
        "store": shared_redis.url,
        "namespace": "till",
        "recovery": {"lease": 2, "announce": False},
    }
    first = await run("first", **settings)
    await first.post("m1")

    async def is_charging():
        return charges.exists() and "2" in charges.read_text()

    await eventually(is_charging)
    await first.kill()
    second = await run("second", **settings)

    assert await second.outcome("m1") == "failed"
    await second.notified("m1")
    assert (charges.read_text(), replies.texts()) == ("1\n2\n", [NOTICES["maybe_done"]])
