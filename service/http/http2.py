"""Turns away a client that speaks HTTP/2, as a gRPC exporter does, and says why. Uvicorn would not name the cause."""

import asyncio
import logging
import math
import time

from canaryloop.service.http.connections import BoundedProtocol
from canaryloop.streams.intake.counters import IntakeCounters

_log = logging.getLogger(__name__)

_PREFACE = b"PRI * HTTP/2.0"
_ADVICE = "this port takes only HTTP/1.1, so set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
# An exporter connects again every few seconds.
_LOG_EVERY_SECONDS = 60
_SETTINGS, _GOAWAY, _HTTP_1_1_REQUIRED = 0x4, 0x7, 0xD


def _frame(kind: int, payload: bytes = b"") -> bytes:
    """Return an HTTP/2 frame with no flags, on stream 0 (RFC 9113, section 4.1)."""
    return len(payload).to_bytes(3) + bytes([kind, 0]) + bytes(4) + payload


# A client that is turned away before its request, or told that no stream was read, tries again at once without end.
_PAUSE_SECONDS = 0.25
_LAST_STREAM = (2**31 - 1).to_bytes(4)
_REFUSAL = _frame(_GOAWAY, _LAST_STREAM + _HTTP_1_1_REQUIRED.to_bytes(4) + _ADVICE.encode())


def refusing_http2(intake_counters: IntakeCounters) -> type[asyncio.Protocol]:
    """Return a protocol for uvicorn that counts each connection of HTTP/2 as a refusal with the code `grpc`."""

    class Protocol(BoundedProtocol):
        _logged_at = -math.inf
        _is_http2: bool | None = None

        def data_received(self, data: bytes) -> None:
            if self._is_http2 is None:
                self._is_http2 = data.startswith(_PREFACE)
                if self._is_http2:
                    self._refuse()
            if not self._is_http2:
                super().data_received(data)

        def _refuse(self) -> None:
            intake_counters.refuse("opentelemetry", "grpc")
            if time.monotonic() - Protocol._logged_at >= _LOG_EVERY_SECONDS:
                Protocol._logged_at = time.monotonic()
                _log.warning("A client was refused for speaking gRPC or other HTTP/2: %s.", _ADVICE)
            self.transport.write(_frame(_SETTINGS))
            self.loop.call_later(_PAUSE_SECONDS, self._hang_up)

        def _hang_up(self) -> None:
            if not self.transport.is_closing():
                self.transport.write(_REFUSAL)
                self.transport.close()

    return Protocol
