"""An async function in the gateway's own process."""

from turnkeeper_adapters.agents.python.agent import PythonAgent

__all__ = ["PythonAgent"]
