import re
import sys
from pathlib import Path

from tests.contract.store.support import item
from tests.e2e.harness import SECRET, GatewayProcess

PAGE = Path(__file__).parents[2] / "docs/embedding.md"


class Example(GatewayProcess):
    def command(self):
        self.env = {"PORT": str(self.port), "WEBHOOK_SECRET": SECRET}
        return [sys.executable, "-c", re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1]]


async def test_the_program_in_the_docs_answers_and_stops_cleanly(tmp_path):
    async with Example(tmp_path, {}) as program:
        assert await program.ask("m1") == ("answered", ["Hello, u1"])
        assert await program.terminate() == 0
        assert program.output == ""


async def test_the_type_of_agent_in_the_docs_answers(embed):
    source = PAGE.with_name("writing-an-agent.md").read_text()
    exec(re.search(r"```python\n(.*?)```", source, re.S)[1], names := {})
    gateway = await embed(agents={"default": {"type": names["ShoutAgent"], "url": None}})
    assert await gateway.ask("m1", "hello") == ("answered", ["HELLO!"])


async def test_a_claim_that_arrives_after_the_stop_starts_nothing(embed):
    gateway = await embed()
    engine = gateway.gateway._engine
    async with gateway.store() as store:
        late = await store.accept(engine.context.replica.id, [item("m1", "api/c1")], claim=True)
    assert late.claims
    await gateway.stop()

    engine.scheduler.take(late)
    assert not engine.scheduler.runners
