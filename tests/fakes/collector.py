"""An OTLP/HTTP receiver on loopback, which decodes with the official protobufs."""

from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.fakes.http_agent import Observable


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: float
    end: float
    attributes: dict
    is_error: bool
    links: list
    service: str

    @property
    def traceparent(self):
        return f"00-{self.trace}-{self.id}-01"


def _values(pairs):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in pairs}


class Collector(Observable):
    def __init__(self):
        super().__init__()
        self.spans = []
        self.received = b""
        app = web.Application()
        app.router.add_post("/v1/traces", self._take)
        self._server = TestServer(app, host="127.0.0.1")

    async def __aenter__(self):
        await self._server.start_server()
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._server.port}"}
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def named(self, start):
        """In the order in which they began."""
        found = [span for span in self.spans if span.name.startswith(start)]
        return sorted(found, key=lambda span: span.start)

    def _describe(self):
        return f"spans {[span.name for span in self.spans]}"

    async def _take(self, request):
        body = await request.read()
        self.received += body
        for source in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _values(source.resource.attributes)["service.name"]
            for scope in source.scope_spans:
                self.spans += [_read(span, service) for span in scope.spans]
        self._changed()
        answer = ExportTraceServiceResponse().SerializeToString()
        return web.Response(body=answer, content_type="application/x-protobuf")


def _read(span, service):
    return Span(
        span.name,
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.start_time_unix_nano / 1e9,
        span.end_time_unix_nano / 1e9,
        _values(span.attributes),
        span.status.code == Status.STATUS_CODE_ERROR,
        [link.span_id.hex() for link in span.links],
        service,
    )
