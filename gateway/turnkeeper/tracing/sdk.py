"""Handing finished spans, with ids of our own, to the OpenTelemetry SDK."""

import os
from collections.abc import Iterable, Sequence
from copy import copy
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from turnkeeper.tracing.spans import Span, SpanId

_SCOPE = "turnkeeper"
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class _Given(IdGenerator):
    next = SpanId(0, 0)

    def generate_trace_id(self) -> int:
        return self.next.trace

    def generate_span_id(self) -> int:
        return self.next.span


class Writer:
    """Uses the program's own provider, if it has set one, and never sets one for it.

    That would switch on every library's tracing, and some export prompts.
    """

    def __init__(self, exporters: Sequence[str]) -> None:
        """Raises `ValueError` or `OSError` for a variable that will not do."""
        self._own: TracerProvider | None = None
        tracer = trace.get_tracer(_SCOPE)
        if not isinstance(tracer, Tracer):
            self._own = _provider(exporters)
            tracer = self._own.get_tracer(_SCOPE)
        assert isinstance(tracer, Tracer)
        self._tracer = copy(tracer)
        self._tracer.id_generator = self._ids = _Given()

    def is_sampled(self, id: SpanId) -> bool:
        """The standard samplers go by the trace's id, so all replicas agree."""
        result = self._tracer.sampler.should_sample(Context(), id.trace, _SCOPE)
        return result.decision is Decision.RECORD_AND_SAMPLE

    def write(self, spans: Iterable[Span]) -> None:
        """Those of sampled traces, from one thread at a time."""
        for span in spans:
            self._ids.next, around = span.id, Context()
            if span.parent:
                parent = trace.NonRecordingSpan(_context_of(span.parent))
                around = trace.set_span_in_context(parent, around)
            made = self._tracer.start_span(
                span.name,
                around,
                trace.SpanKind[span.kind],
                span.attributes,
                [trace.Link(_context_of(each)) for each in span.links],
                _nanoseconds(span.start),
            )
            for at, name, attributes in span.events:
                made.add_event(name, attributes, _nanoseconds(at))
            if span.error:
                made.set_attribute("error.type", str(span.error))
                made.set_status(trace.StatusCode.ERROR)
            made.end(_nanoseconds(span.end))

    def close(self) -> None:
        """It blocks for as long as the collector takes."""
        if self._own:
            self._own.shutdown()


def _provider(exporters: Sequence[str]) -> TracerProvider:
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: _SCOPE}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in list(map(_exporter, exporters)):
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        name = next(filter(None, map(os.environ.get, variables)), "http/protobuf").strip()
    for found in entry_points(group="opentelemetry_traces_exporter", name=_OTLP.get(name, name)):
        exporter: SpanExporter = found.load()()
        return exporter
    raise ValueError(f"no exporter for {name} is installed; the extra has otlp, by http/protobuf")


def _context_of(id: SpanId) -> trace.SpanContext:
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(id.trace, id.span, is_remote=False, trace_flags=sampled)


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
