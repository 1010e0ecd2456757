"""Reading OTLP requests from files, with the same decoder as the collector."""

from collections.abc import Iterator
from typing import IO

import polars as pl
from google.protobuf.message import DecodeError

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.ingest.otlp import decoder
from toolgauge_collector.ingest.otlp.json_decoder import convert_json_to_protobuf
from toolgauge_collector.limits import MAX_REQUEST_BYTES

_RESOURCE_SPANS_TAG = b"\n"  # field 1, length-delimited


def iter_protobuf_requests(file: IO[bytes], state: FileImportState) -> Iterator[bytes]:
    """Yield the protobuf requests in `file`.

    A raw request is split into one request per resource. The OpenTelemetry Collector's file exporter
    writes requests that each have a 4-byte length prefix.

    Raises:
        ToolgaugeError: If a request is truncated or larger than 64 MiB.
    """
    while header := file.read(1):
        if header == _RESOURCE_SPANS_TAG:
            size = 0
            for shift in range(0, 35, 7):  # a varint
                header += (byte := file.read(1) or b"\x7f")
                size |= (byte[0] & 0x7F) << shift
                if byte[0] < 0x80:
                    break
        else:
            size, header = int.from_bytes(header + file.read(3)), b""
        if size > MAX_REQUEST_BYTES:
            raise ToolgaugeError(f"{state.name} is not OTLP protobuf, or has a request of over 64 MiB.")
        if len(body := file.read(size)) < size:
            raise ToolgaugeError(f"{state.name} ends in the middle of an OTLP request.")
        yield header + body


class OtlpRequestBuffer:
    """Collects one file's OTLP requests, and decodes them in batches.

    Args:
        state: Provides the default release and service, and receives rejected requests and spans.
    """

    def __init__(self, state: FileImportState) -> None:
        self._state = state
        self._positions: list[int] = []
        self._requests: list[bytes] = []
        self._byte_count = 0

    def add_request(self, position: int, request: bytes, *, is_json: bool) -> Iterator[pl.DataFrame]:
        """Buffer the `request` at `position` in the file, and yield observations if the batch is full."""
        try:
            self._requests.append(convert_json_to_protobuf(request) if is_json else request)
        except DecodeError as error:
            self._state.record_bad_row(position, str(error))
            return
        self._positions.append(position)
        self._byte_count += len(request)
        if self._byte_count >= decoder.MAX_BATCH_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[pl.DataFrame]:
        """Decode the buffered requests, and yield their observations if there are any."""
        if not self._requests:
            return
        batch = decoder.decode_requests(self._requests)
        for position, result in zip(self._positions, batch.results, strict=True):
            if result.message:
                self._state.record_bad_row(position, result.message, max(1, result.rejected_spans))
        self._positions, self._requests, self._byte_count = [], [], 0
        if batch.observations.height:
            options = self._state.options
            yield batch.observations.with_columns(
                pl.col("release").fill_null(pl.lit(options.release, pl.String)),
                pl.col("service").fill_null(pl.lit(options.service, pl.String)),
            )
