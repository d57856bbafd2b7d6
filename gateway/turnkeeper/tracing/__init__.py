"""OpenTelemetry, from the extra `otel`. Nothing of it is imported unless it is asked for."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnkeeper.engine.engine import Engine


def is_asked_for() -> bool:
    return any(name.startswith("OTEL_") for name in os.environ)


@asynccontextmanager
async def traced(engine: Engine) -> AsyncIterator[None]:
    engine.context.log.warning("the OTEL_ variables have no effect: nothing is traced")
    yield
