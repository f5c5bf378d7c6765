"""The steps that the routes which take data share: receive a body, read it, store its rows and count them."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, UnavailableError
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.one_agent import marked, own_spans
from canaryloop.ingest.traces.reader import Export
from canaryloop.ingest.traces.scores.reducer import Scores
from canaryloop.monitoring.counters import count_events, count_spans
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import Codec, receive_body
from canaryloop.service.http.dependencies import runtime_of
from canaryloop.service.http.problems import problems
from canaryloop.sources import Route
from canaryloop.store.writer import Reservation

Parsed = TypeVar("Parsed", Export, Scores)

SDK_REFUSALS = problems(
    {
        413: "The request is past a limit, which the sentence names.",
        422: "The body is unreadable.",
        503: "The buffer is full, or ClickHouse or Kafka failed. The SDK sends the body again.",
    }
)
SDK_JSON_ROUTE: dict[str, Any] = {
    "openapi_extra": {"requestBody": {"required": True, "content": {"application/json": {}}}},
    "responses": SDK_REFUSALS,
}

# Up to this size, handing a body of events to a thread costs more than parsing it.
_SMALL_BODY_BYTES = 16 * 2**10


class Intake:
    """Stores the body of one request, restricted to its caller's agent. Each method returns once that is durable."""

    def __init__(self, request: Request) -> None:
        self.request, self.runtime, self._agent = request, runtime_of(request), caller_of(request).agent

    async def store_events(self, source: Route) -> Batch:
        runtime = self.runtime
        with runtime.intake_counters.counting_body(source), Reservation(runtime.buffer) as reservation:
            body = await receive_body(self.request, runtime.buffer, reservation)
            if len(body) <= _SMALL_BODY_BYTES:
                batch = runtime.read(body, self._agent)
            else:
                batch = await asyncio.to_thread(runtime.read, body, self._agent)
            if not batch.rows and not batch.rejected:
                raise InputError("The body holds no events. Send JSON Lines, an array or one object.")
            await self.write(batch.rows, reservation)
        self.count_batch(source, batch)
        return batch

    async def store_spans(
        self,
        source: Route,
        signal: str,
        read: Callable[[bytes, datetime], Export],
        *,
        protobuf: bool = False,
        codec: Codec | None = None,
    ) -> Export:
        """Store the spans, log records or runs that `read` finds. `signal` labels them in Prometheus."""
        export = await self._store(source, lambda body: own_spans(read(body, utc_now()), self._agent), protobuf, codec)
        count_spans(signal, export.fates)
        self.runtime.intake_counters.count_export(source, export)
        return export

    async def store_scores(self, source: Route, read: Callable[[bytes, datetime], Scores]) -> Scores:
        def read_own(body: bytes) -> Scores:
            scores = read(body, utc_now())
            scores.rows = marked(scores.rows, self._agent)
            return scores

        scores = await self._store(source, read_own)
        count_spans("scores", scores.fates)
        if refused := scores.fates["refused"]:
            self.runtime.intake_counters.refuse(source, "bad_score", count=refused)
        return scores

    async def write(self, rows: bytes, reservation: Reservation) -> None:
        if rows:
            reservation.resize(len(rows))
            await self.runtime.sink.writer.write(rows)

    def count_batch(self, source: Route, batch: Batch) -> None:
        count_events(batch)
        self.runtime.intake_counters.count_batch(source, batch)

    async def _store(
        self, source: Route, read: Callable[[bytes], Parsed], protobuf: bool = False, codec: Codec | None = None
    ) -> Parsed:
        buffer = self.runtime.buffer
        with self.runtime.intake_counters.counting_body(source), Reservation(buffer) as reservation:
            try:
                body = await receive_body(self.request, buffer, reservation, protobuf=protobuf, codec=codec)
            except HTTPException as error:
                # A slow upload may succeed next time, and neither exporters nor SDKs retry a 408.
                raise UnavailableError(error.detail) from None
            parsed = await asyncio.to_thread(read, body)
            await self.write(parsed.rows, reservation)
        return parsed


async def _get_intake(request: Request) -> Intake:
    return Intake(request)


CurrentIntake = Annotated[Intake, Depends(_get_intake)]


def only_score_id(scores: Scores) -> dict[str, str]:
    """Return the reply to a request that held a single score. Raise InputError if the score was refused."""
    if reason := scores.receipts[0].reason:
        raise InputError(reason)
    return {"id": scores.receipts[0].id}
