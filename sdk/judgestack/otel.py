"""An OpenTelemetry span exporter whose requests always fit. It needs the `otel` extra."""

import gzip
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from judgestack.client import Judgestack
from judgestack.errors import JudgestackError
from judgestack_core.domain import limits
from judgestack_core.domain.traces.gaps import CUT

_logger = logging.getLogger(__name__)


class JudgestackSpanExporter(SpanExporter):
    """Sends gzipped OTLP, and splits a batch that would be past the limits of a stack on AWS."""

    def __init__(self, client: Judgestack | None = None) -> None:
        self._client = client or Judgestack()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.SUCCESS
        for body in _bodies(spans):
            try:
                self._client.traces.send_otlp(body)
            except JudgestackError as error:
                _logger.warning("Judgestack did not take some spans: %s", error.message)
                result = SpanExportResult.FAILURE
        return result


def _bodies(spans: Sequence[ReadableSpan]) -> Iterator[bytes]:
    export = encode_spans(spans)
    if body := _if_it_fits(export):
        yield body
    elif len(spans) > 1:
        yield from _bodies(spans[: len(spans) // 2])
        yield from _bodies(spans[len(spans) // 2 :])
    else:
        yield _without_longest_texts(export)


def _if_it_fits(export: Any) -> bytes | None:
    if export.ByteSize() > limits.ON_AWS.inflated:
        return None
    body = gzip.compress(export.SerializeToString(), compresslevel=3)
    return body if len(body) <= limits.ON_AWS.request else None


def _without_longest_texts(export: Any) -> bytes:
    """One span that is too large still goes, with a mark for each text left out, so that judges know of the gap."""
    span = export.resource_spans[0].scope_spans[0].spans[0]
    pairs = [*span.attributes, *(pair for event in span.events for pair in event.attributes)]
    values = sorted((pair.value for pair in pairs), key=lambda value: value.ByteSize())
    for value in reversed(values):
        value.string_value = CUT
        if body := _if_it_fits(export):
            return body
    return gzip.compress(export.SerializeToString())
