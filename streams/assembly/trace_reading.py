"""Reads the stored rows of a trace as its turn and its reactions. It writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import msgspec

from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.clock import time_of
from canaryloop.ingest.sdks.langsmith.halves import read_with_runs
from canaryloop.ingest.traces.parties import Read, read_by_party
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.ingest.traces.trace import Trace, read_trace
from canaryloop.rates import Rate
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.store.events import OBSERVATION_KEY, RESPONSE_KEY
from canaryloop.streams.assembly.retired_reactions import event_key
from canaryloop.streams.assembly.score_changes import ScoreChanges
from canaryloop.streams.assembly.session_scores import Events, turns_of
from canaryloop.streams.assembly.stored_spans import Stored, read_stored, rows_under

_PRICE_SLOT_US = 30 * 60 * 10**6


@dataclass(frozen=True)
class Reading:
    """One agent's trace, with the events that its scores no longer give and the names that they show to be scales."""

    trace: Trace
    retired: Events
    scales: set[str]

    @property
    def identity(self) -> tuple[str, str]:
        return self.trace.turn["agent"], self.trace.turn["session_id"]


class TraceReader:
    """Reads traces from their stored rows, under one set of prices and settings."""

    def __init__(self, connection: Connection, settings: Settings, session_ids: SessionIds, meanings: Meanings) -> None:
        self._connection, self._session_ids, self._meanings = connection, session_ids, meanings

        @cache
        def rates(model: str, slot: int) -> list[Rate]:
            return rates_for(model, time_of(slot * _PRICE_SLOT_US), settings.prices)

        self._rates = rates

    def read_beside(self, stored: dict[str, Stored]) -> tuple[dict[str, list[Span]], ScoreChanges]:
        """Return, by trace id, the rows that name one of its responses or spans, and the changes to all scores."""
        rows = [row for own in stored.values() for row in own.rows.values()]
        of_responses = rows_under(self._connection, RESPONSE_KEY, {row.response_id for row in rows} - {""})
        of_spans = rows_under(self._connection, OBSERVATION_KEY, (row.span_id for row in rows))
        beside = {
            trace_id: [
                row
                for found, field in ((of_responses, "response_id"), (of_spans, "span_id"))
                if found
                for key in sorted({getattr(row, field) for row in own.rows.values()})
                for row in found.get(key, ())
            ]
            for trace_id, own in stored.items()
        }
        return beside, ScoreChanges(self._connection, self._meanings, chain(rows, *beside.values()))

    def read(self, trace_id: str, own: Stored, beside: Sequence[Span], changes: ScoreChanges) -> list[Reading]:
        """Return one reading of the trace for each agent that has a part in it."""
        read = self._read_for(trace_id, own)
        return [_resolved(*party, read, changes) for party in read_by_party(self._rows(trace_id, own, beside), read)]

    def late_reactions(self, trace_id: str, own: Stored, beside: list[Span], readings: list[Reading]) -> Events:
        """Return the reactions that are new to a trace whose text has expired.

        Without its text the trace would make a different turn, so the stored turn is left as it is.
        """
        expired = Stored({content: row for content, row in own.rows.items() if row.expired})
        rows = self._rows(trace_id, expired, [row for row in beside if row.expired])
        stored = [event for trace, _ in read_by_party(rows, self._read_for(trace_id, own)) for event in trace.reactions]
        replaced = {event_key(event) for reading in readings for event in reading.retired}
        reactions = [event for reading in readings for event in reading.trace.reactions]
        return [event for event in reactions if event not in stored or event_key(event) in replaced]

    def outcomes(self, sessions: set[str]) -> Events:
        """Return the outcomes that these sessions' traces give. An outcome names no turn, so two can be one event."""
        turns = turns_of(self._connection, sessions)
        stored = read_stored(self._connection, sorted(set(chain(*turns.values()))))
        beside, changes = self.read_beside(stored)
        return [
            event
            for trace_id, own in stored.items()
            for read in self.read(trace_id, own, beside[trace_id], changes)
            if trace_id in turns[read.identity]
            for event in read.trace.reactions
            if event["type"] == "outcome"
        ]

    def _rows(self, trace_id: str, own: Stored, beside: Sequence[Span]) -> list[Span]:
        # Of two rows for one span, the one that ends later wins, and then the one with the higher hash.
        rows = [row for _, _, row in sorted((row.end_us, content, row) for content, row in own.rows.items())]
        return _without_placeholders([*rows, *beside], trace_id, self._session_ids)

    def _read_for(self, trace_id: str, own: Stored) -> Read:
        slot = min((row.start_us for row in own.rows.values() if row.kind), default=0) // _PRICE_SLOT_US
        return partial(read_with_runs, partial(read_trace, trace_id, rates=lambda model: self._rates(model, slot)))


def _without_placeholders(rows: list[Span], trace_id: str, session_ids: SessionIds) -> list[Span]:
    """Replace each placeholder session id by nothing if a span names a real session, and else by the turn's own."""
    named = {row.session_id for row in rows} - {""}
    if not (placeholders := set(filter(session_ids.is_placeholder, named))):
        return rows
    own = session_ids.of_turn(min(placeholders), trace_id) if placeholders == named else ""
    return [msgspec.structs.replace(row, session_id=own) if row.session_id in placeholders else row for row in rows]


def _resolved(trace: Trace, rows: list[Span], read: Read, changes: ScoreChanges) -> Reading:
    """Apply the changes to a trace's scores. They depend on its agent, so the trace is read again if any applies."""
    if not (evaluations := [row for row in rows if row.kind == "evaluation"]):
        return Reading(trace, [], set())
    target = {name: trace.turn[name] for name in ("agent", "session_id")}
    resolution = changes.resolve(target["agent"], evaluations)
    if resolution.differs:
        again = read([*(row for row in rows if row.kind != "evaluation"), *resolution.standing]) or trace
        trace = replace(trace, reactions=[event | target for event in again.reactions])
    of_turn = target | {"turn_id": trace.turn["turn_id"]}
    retired = [event | (target if event["type"] == "outcome" else of_turn) for event in resolution.retired]
    return Reading(trace, retired, resolution.scales)
