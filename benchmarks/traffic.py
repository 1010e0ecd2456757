"""Simulated OTLP traffic shaped like the SDK's: runs of seven calls over 40 tools, in encoded batches."""

import base64
import json
import os
import random
import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.otlp_spans import load_captures

SPANS_PER_RUN = 8
CALLS_PER_REQUEST = 448  # With the default of 512 spans.
_START_NS = 1_790_000_000 * 10**9
_TEMPLATE_COUNT = 8
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def _encode_attributes(values: dict[str, str | int | bool]) -> list[dict[str, object]]:
    kinds = {str: "string_value", int: "int_value", bool: "bool_value"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


class _RequestTemplate:
    """One encoded batch whose ids, digests and times are overwritten, as encoding each would take minutes."""

    def __init__(self, span_count: int, release: str, rng: random.Random) -> None:
        self._rng = rng
        self._regressed_tool = 9 if release == "2.0" else None
        self._ids: list[bytes] = []
        self._digests: list[bytes] = []
        self._times: list[int] = []
        request = ExportTraceServiceRequest()
        resource = {"service.name": "support", "service.version": release, "telemetry.sdk.language": "python"}
        scope = request.resource_spans.add(
            resource={"attributes": _encode_attributes(resource)}
        ).scope_spans.add(scope={"name": "toolgauge"})
        for run in range(span_count // SPANS_PER_RUN):
            for span in self._generate_run(_START_NS + run * 10**7):
                scope.spans.add(**span)
        body = request.SerializeToString()
        self._body = np.frombuffer(body, np.uint8)
        self._offsets = {
            "ids": _find_offsets(body, self._ids),
            "digests": _find_offsets(body, self._digests),
            "times": _find_offsets(body, [time.to_bytes(8, "little") for time in self._times]),
        }

    def _generate_id(self) -> bytes:
        self._ids.append(self._rng.randbytes(8))
        return self._ids[-1]

    def _generate_digest(self) -> str:
        self._digests.append(self._rng.randbytes(8).hex().encode())
        return self._digests[-1].decode()

    def _record_interval(self, start: int, end: int) -> dict[str, int]:
        self._times += [start, end]
        return {"start_time_unix_nano": start, "end_time_unix_nano": end}

    def _generate_run(self, start: int) -> Iterator[dict[str, object]]:
        rng, trace, root, now = (
            self._rng,
            self._generate_id() + self._generate_id(),
            self._generate_id(),
            start,
        )
        run_attributes = {
            "toolgauge.run.id": self._generate_digest() + self._generate_digest(),
            "gen_ai.request.model": "model-1",
        }
        run_attributes["toolgauge.label.tenant"] = f"tenant-{rng.randrange(20)}"
        for _ in range(SPANS_PER_RUN - 1):
            tool, output = rng.randrange(40), self._generate_digest()
            failed = rng.random() < (0.2 if tool == self._regressed_tool else 0.04)
            begin = now + rng.randrange(10**6, 10**9)
            now = begin + int(rng.lognormvariate(18, 0.6))
            fields = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": f"tool_{tool}",
                "toolgauge.tool.version": f"{tool:08x}",
                "toolgauge.side_effect": "write_high" if tool < 4 else "read",
                "toolgauge.status": "timeout" if failed else "success",
                "toolgauge.retry_count": int(failed),
                "toolgauge.timed_out": failed,
                "toolgauge.input.digest": self._generate_digest(),
                **({"error.type": "TimeoutError"} if failed else {"toolgauge.output.digest": output}),
                **({"toolgauge.business_key": self._generate_digest()} if tool < 4 else {}),
            }
            yield {
                "trace_id": trace,
                "span_id": self._generate_id(),
                "parent_span_id": root,
                "kind": 1,
                "name": f"execute_tool tool_{tool}",
                "attributes": _encode_attributes(run_attributes | fields),
                **({"status": {"code": 2, "message": "timed out"}} if failed else {}),
                **self._record_interval(begin, now),
            }
        outcome = "failure" if rng.random() < 0.1 else "success"
        fields = {"gen_ai.operation.name": "invoke_agent", "toolgauge.run.outcome": outcome}
        yield {
            "trace_id": trace,
            "span_id": root,
            "name": "invoke_agent support",
            "kind": 1,
            "attributes": _encode_attributes(run_attributes | fields),
            **self._record_interval(start, now + 10**6),
        }

    def generate_request(self, generator: np.random.Generator, offset_ns: int) -> bytes:
        times = np.array(self._times, np.uint64) + np.uint64(offset_ns)
        replacements = {
            "ids": generator.integers(0, 256, (len(self._ids), 8), np.uint8),
            "digests": _HEX_DIGITS[generator.integers(0, 16, (len(self._digests), 16))],
            "times": (times + generator.integers(0, 10**6, len(times), np.uint64))
            .view(np.uint8)
            .reshape(-1, 8),
        }
        body = self._body.copy()
        for name, (offsets, value_indexes) in self._offsets.items():
            body[offsets[:, None] + np.arange(replacements[name].shape[1])] = replacements[name][
                value_indexes
            ]
        return body.tobytes()


def _find_offsets(body: bytes, values: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    matches = [
        (match.start(), index)
        for index, value in enumerate(values)
        for match in re.finditer(re.escape(value), body)
    ]
    return tuple(np.array(matches).T)


@cache
def _build_templates(span_count: int, release: str) -> list[_RequestTemplate]:
    rng = random.Random(0)
    return [_RequestTemplate(span_count, release, rng) for _ in range(_TEMPLATE_COUNT)]


def generate_requests(
    request_count: int, *, span_count: int = 512, seed: int = 0, release: str = "1.0"
) -> Iterator[bytes]:
    """Yield encoded requests. `seed` sets the ids and times. One tool fails more in release 2.0."""
    generator, templates = np.random.default_rng(seed), _build_templates(span_count, release)
    for index in range(request_count):
        yield templates[index % len(templates)].generate_request(generator, (seed * 10**5 + index) * 10**9)


def convert_to_json(body: bytes) -> bytes:
    request = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64decode(span[key]).hex()
    return json.dumps(request, separators=(",", ":")).encode()


def generate_framework_requests(request_count: int) -> Iterator[bytes]:
    """Replay captured LangGraph, OpenAI Agents and Pydantic AI spans, model spans included, with new ids."""
    names = ("langgraph-openinference", "openai-agents-openinference", "pydantic-ai")
    request = ExportTraceServiceRequest.FromString(
        b"".join(body for name in names for body in load_captures()[f"main/{name}"].requests)
    )
    for _ in range(request_count):
        replacements = cache(lambda old: os.urandom(len(old)))
        for span in _list_spans(request):
            span.trace_id, span.span_id, span.parent_span_id = map(
                replacements, (span.trace_id, span.span_id, span.parent_span_id)
            )
        yield request.SerializeToString().replace(b"session-140", os.urandom(6).hex()[:11].encode())


def _list_spans(request: ExportTraceServiceRequest) -> list[Span]:
    return [
        span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans
    ]


def count_spans(body: bytes) -> int:
    return len(_list_spans(ExportTraceServiceRequest.FromString(body)))
