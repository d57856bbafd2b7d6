import pytest

from tests.e2e.agents.frameworks.matrix import APPS, CrashMatrix


class TestPydanticAI(CrashMatrix):
    agent = {"type": "pydantic-ai", "target": f"{APPS}.pydantic_ai:agent"}  # noqa: RUF012


@pytest.mark.slow
class TestOpenAIAgents(CrashMatrix):
    agent = {"type": "openai-agents", "target": f"{APPS}.openai_agents:agent"}  # noqa: RUF012
