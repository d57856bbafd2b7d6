"""OpenTelemetry, from the extra `otel`. Nothing of it is imported unless it is asked for.

A span that is open at a kill is never exported. So none is kept open: whichever replica closes a
message writes its whole trace, from the stored timeline. Ids are derived from the message, which
lets any replica name an attempt's span to the agent before that span exists.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnkeeper.engine.engine import Engine

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def is_asked_for() -> bool:
    return bool(_exporters())


def _exporters() -> list[str]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    implied = "otlp" if any(map(os.environ.get, _ENDPOINTS)) else ""
    names = (os.environ.get("OTEL_TRACES_EXPORTER") or implied).lower().replace(",", " ").split()
    return [name for name in names if name != "none"]


@asynccontextmanager
async def traced(engine: Engine) -> AsyncIterator[None]:
    """The variables may be meant for a whole cluster, so a fault in them stops no gateway."""
    context = engine.context
    try:
        from turnkeeper.tracing.sdk import Writer
        from turnkeeper.tracing.tracer import Tracer

        tracer = Tracer(engine, Writer(_exporters()))
    except ImportError:
        fix = 'in Turnkeeper\'s clone, run: pip install ".[otel]"'
        context.log.warning("nothing is traced", reason=f"OpenTelemetry is missing; {fix}")
    except (ValueError, OSError) as error:
        context.log.warning("nothing is traced", reason=f"check the OTEL_ variables: {error}")
    else:
        context.tracing.tracer = tracer
        try:
            yield
        finally:
            await tracer.close()
        return
    yield
