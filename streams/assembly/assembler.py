"""Assembling turns a trace into ordinary events again, from all its spans, whenever a new span could change it."""

import zlib
from collections import defaultdict
from datetime import timedelta
from typing import Any

from msgspec import json

from canaryloop.analysis.sessions.backlog import AWAITED_BATCHES, SPAN_BATCHES
from canaryloop.analysis.sessions.settling.withdrawal import Withdrawn, withdraw_turns
from canaryloop.clock import time_of
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.events.limits import cut_to_limits
from canaryloop.ingest.redaction import with_content
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.ingest.traces.trace import Trace
from canaryloop.json_codec import canonical_json
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.events import CHANGE_KEY, SESSION_KEY, insert_events
from canaryloop.store.follow import IN_BATCHES, Batches, Progress
from canaryloop.streams.assembly.retired_reactions import forget_unsent_kinds, withdraw_reactions
from canaryloop.streams.assembly.score_changes import (
    ScoreChanges,
    keys_of_scores,
    keys_on_scales,
    mark_applied,
    unapplied_scales,
)
from canaryloop.streams.assembly.session_scores import Events, SessionScores
from canaryloop.streams.assembly.stored_spans import AMONG, Stored, read_stored, traces_behind, under
from canaryloop.streams.assembly.trace_reading import Reading, TraceReader
from canaryloop.streams.assembly.trace_sizes import in_readable_parts
from canaryloop.streams.intake.name_limiter import NameLimiter

# A turn's revision is its number of rows times this, plus how often other settings have changed it since.
_REVISIONS_A_ROW = 1000
# The times of spans were checked as they came in, by another process's clock.
_CLOCK_SLACK = timedelta(days=1)

_TOUCHED = f"""
    WITH fresh AS (SELECT trace_id FROM spans WHERE {IN_BATCHES} AND NOT kept)
    SELECT DISTINCT trace_id FROM spans
    WHERE trace_id IN (SELECT trace_id FROM fresh) AND kind NOT IN ('', 'evaluation', 'details')
"""
_KEYS = f"SELECT DISTINCT trace_id FROM spans WHERE {IN_BATCHES} AND position(trace_id, ':') > 0"
_ROOTLESS = f"""
    SELECT DISTINCT trace_id FROM traces FINAL
    WHERE trace_id IN (SELECT trace_id FROM spans WHERE {IN_BATCHES}) AND NOT has_root
        AND arrived <= fromUnixTimestamp64Micro({{last:Int64}})
"""


def assemble(
    store: Store,
    settings: Settings,
    progress: Progress | None = None,
    *,
    again: bool = False,
    wait: bool = True,
    name_limiter: NameLimiter | None = None,
) -> None:
    """Store the events of every trace that new spans have touched, or whose wait for its root is over.

    With `again`, of all traces. Without `wait`, no more spans are to come. Calls may overlap, in one process or
    several. One that fails leaves its spans pending. `name_limiter` may refuse a trace that has not been a turn yet.
    """
    wait_us = round(settings.otlp_wait_seconds * 1e6) if wait else 0
    with store.connection() as connection:
        assembler = _Assembler(store, connection, settings, wait_us, name_limiter)
        batches = SPAN_BATCHES.everything(connection) if again else SPAN_BATCHES.pending(connection)
        SPAN_BATCHES.process(connection, batches, assembler.assemble_touched, progress=progress)
        if (awaited := AWAITED_BATCHES.pending(connection)).rows:
            # Only what has been assembled has a row in `traces` to be found by.
            pending = SPAN_BATCHES.pending(connection).received
            due = awaited.before(min([connection.now_us() - wait_us, *pending[:1]]))
            AWAITED_BATCHES.process(connection, due, assembler.assemble_rootless, progress=progress)
        assembler.apply_scales()


def _withdrawn(old: dict[str, Any], reads: list[Reading]) -> Withdrawn:
    reactions = [event for read in reads for event in (*read.trace.reactions, *read.retired)]
    times, outcomes = [event["time"] for event in reactions], [e["time"] for e in reactions if "turn_id" not in e]
    return Withdrawn(old["agent"], old["session_id"], old["trace_id"], old["time"], times, outcomes)


def _digest(turn: dict[str, Any]) -> int:
    """Return the checksum that `traces` stores, by which a later pass knows whether the turn has changed."""
    return zlib.crc32(canonical_json(turn).encode())


def _rows(events: Events, checker: Checker) -> bytes:
    return checker.check(enumerate(map(json.encode, events))).rows


class _Assembler:
    """The steps of one call of `assemble`. A trace with no root waits `wait_us` microseconds for one."""

    def __init__(
        self, store: Store, connection: Connection, settings: Settings, wait_us: int, name_limiter: NameLimiter | None
    ) -> None:
        self._store, self._connection, self._wait_us, self._name_limiter = store, connection, wait_us, name_limiter
        self._meanings = Meanings(settings.langfuse_scores)
        self._reader = TraceReader(connection, settings, store.session_ids, self._meanings)

    def assemble_touched(self, batches: Batches) -> None:
        """Assemble the traces that the batches' rows belong to, or that they name under another key."""
        ids = [row[0] for row in self._connection.rows(_TOUCHED, **batches.parameters)]
        keys = [row[0] for row in self._connection.rows(_KEYS, **batches.parameters)]
        self._assemble_keys([*ids, *keys, *keys_of_scores(self._connection, under(CHANGE_KEY, keys))])

    def assemble_rootless(self, batches: Batches) -> None:
        """Assemble the batches' traces whose root has not come, now that the wait for it is over."""
        self._assemble_keys([row[0] for row in self._connection.rows(_ROOTLESS, **batches.parameters)])

    def apply_scales(self) -> None:
        """Read again the earlier scores under each name that has turned out to be a scale."""
        while scales := unapplied_scales(self._connection):
            self._assemble_keys(keys_on_scales(self._connection, scales))
            mark_applied(self._connection, scales)

    def _assemble_keys(self, keys: list[str]) -> None:
        """Assemble the traces, and score the sessions, that these trace ids and keys stand for."""
        traces = {key for key in keys if ":" not in key} | traces_behind(self._connection, keys)
        for ids in in_readable_parts(self._store, self._connection, sorted(traces)):
            with copying(self._store):
                written = self._assemble(ids, [])
                while written:
                    written = self._assemble(sorted({row["trace_id"] for row in written}), written)
        if sessions := under(SESSION_KEY, keys):
            with copying(self._store):
                self._score_sessions(sessions)

    def _assemble(self, ids: list[str], written: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Assemble these traces, and return the records that it wrote for those that have grown meanwhile.

        Another process may have assembled those already, without seeing what this one was about to write. So the caller
        assembles them again, and passes the records as `written`.
        """
        connection = self._connection
        stamp = connection.now_us()
        # Before the spans, so that none of these rows rests on a span that this pass does not see.
        known: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for old in [*connection.records(f"SELECT * FROM traces FINAL WHERE {AMONG}", ids=ids), *written]:
            known[old["trace_id"]].append(old)
        stored = read_stored(connection, ids)
        beside, changes = self._reader.read_beside(stored)

        checker = Checker(time_of(stamp) + _CLOCK_SLACK)
        records, outdated, withdrawn, events, retired = [], [], [], [], Events()
        for trace_id, own in stored.items():
            reads, fates = self._reader.read(trace_id, own, beside[trace_id], changes), {}
            if any(row.expired for row in own.rows.values()) and any(old["revision"] for old in known[trace_id]):
                turns = {(old["agent"], old["session_id"]) for old in known[trace_id] if old["revision"]}
                counting = [read for read in reads if read.identity in turns]
                events.append(_rows(self._reader.late_reactions(trace_id, own, beside[trace_id], counting), checker))
            else:
                for read in reads:
                    row, rows = self._fate_of(read.trace, own, known[trace_id], stamp, checker)
                    records.append(row)
                    events.append(rows)
                    fates[row["agent"], row["session_id"]] = row["fate"]
                counting = [read for read in reads if fates.get(read.identity) == "turn"]
                for old in known[trace_id]:
                    fate = fates.get((old["agent"], old["session_id"]))
                    if old["revision"] and fate != "turn":
                        withdrawn.append(_withdrawn(old, reads))
                    if fate is None:
                        outdated.append(old | {"assembled": time_of(stamp), "deleted": 1})
            for read in counting:
                retired += read.retired
                changes.note_scales(read.trace.turn["agent"], read.scales)

        # An identity is on record before its turn is stored and until it is withdrawn, so no crash can strand a turn.
        left = [turn.session_id for turn in withdrawn]
        withdraw_turns(connection, SessionScores(connection, self._meanings, left).added_to(withdrawn))
        if records or outdated:
            connection.insert_json("traces", b"\n".join(map(json.encode, records + outdated)))
        self._replace(retired, b"".join(events), changes)
        scored = [*(row for row in records if row["fate"] == "turn"), *retired]
        self._score_sessions([*left, *(each["session_id"] for each in scored)])
        self._keep_plain_spans(stored)
        if not self._store.shared:
            return []
        if changes.is_outdated():
            return records or [old for olds in known.values() for old in olds]
        grown = self._grown(stored)
        return [row for row in records if row["trace_id"] in grown]

    def _score_sessions(self, sessions: list[str]) -> None:
        while sessions:
            scores = SessionScores(self._connection, self._meanings, sessions)
            current, retired = scores.events()
            self._replace(retired, _rows(current, self._checker()) if current else b"", scores.changes)
            if not (self._store.shared and scores.changes.is_outdated()):
                return

    def _replace(self, retired: Events, rows: bytes, changes: ScoreChanges) -> None:
        """Delete the retired events, and store `rows`, the current ones."""
        changes.store_scales()
        withdraw_reactions(self._connection, retired)
        if sessions := {event["session_id"] for event in retired if event["type"] == "outcome"}:
            rows += _rows(self._reader.outcomes(sessions), self._checker())
        insert_events(self._store, with_content(rows))
        if retired:
            forget_unsent_kinds(self._connection, retired)

    def _checker(self) -> Checker:
        return Checker(self._connection.now() + _CLOCK_SLACK)

    def _fate_of(
        self, trace: Trace, own: Stored, known: list[dict[str, Any]], stamp: int, checker: Checker
    ) -> tuple[dict[str, Any], bytes]:
        """Decide whether a trace is a turn. Return its record for `traces`, and the rows of its events."""
        turn = cut_to_limits(trace.turn)
        row = {name: turn[name] for name in ("agent", "session_id", "user_id", "version", "time")} | {
            "trace_id": turn["turn_id"],
            "revision": 0,
            "digest": 0,
            "has_session": trace.has_session,
            "has_root": trace.has_root,
            "has_several": trace.has_several,
            "ended": trace.ended,
            "arrived": time_of(own.arrived),
            "assembled": time_of(stamp),
        }
        # A trace that has been a turn stays one while it grows, since a repeated span must not take it away.
        if not trace.has_root and own.arrived > stamp - self._wait_us and not any(old["revision"] for old in known):
            return row | {"fate": "waiting"}, b""
        if trace.fault and not trace.offline:
            return row | {"fate": "refused", "reason": trace.fault}, b""
        if trace.offline or not turn["agent"] or not turn["version"]:
            return row | {"fate": "offline" if trace.offline else "no_version" if turn["agent"] else "no_agent"}, b""
        digest = _digest(turn)
        revision = max(
            [len(own.rows) * _REVISIONS_A_ROW, *(old["revision"] + (old["digest"] != digest) for old in known)]
        )
        batch = checker.check(enumerate(map(json.encode, [turn | {"revision": revision}, *trace.reactions])))
        if not batch.accepted["turn"]:
            return row | {"fate": "refused", "reason": batch.rejected[0].reason}, b""
        is_new = not any(old["revision"] for old in known)
        if is_new and self._name_limiter and (fault := self._name_limiter.refusal(turn["agent"], turn["version"])):
            return row | {"fate": "refused", "reason": fault.reason}, b""
        return row | {"fate": "turn", "revision": revision, "digest": digest}, batch.rows

    def _keep_plain_spans(self, stored: dict[str, Stored]) -> None:
        """Mark the spans of no kind in these traces as kept. Outside an agent's trace, such spans expire."""
        if ids := [
            trace_id
            for trace_id, own in stored.items()
            if any(not row.kind and content not in own.kept for content, row in own.rows.items())
        ]:
            self._connection.execute(
                f"INSERT INTO spans SELECT * REPLACE (true AS kept) FROM spans WHERE {AMONG} AND kind = ''", ids=ids
            )

    def _grown(self, stored: dict[str, Stored]) -> set[str]:
        """Return the ids of the traces that have gained a span since they were read."""
        counts = self._connection.rows(
            f"SELECT trace_id, uniqExact(content) FROM spans WHERE {AMONG} GROUP BY trace_id", ids=list(stored)
        )
        return {trace_id for trace_id, count in counts if count > len(stored[trace_id].rows)}
