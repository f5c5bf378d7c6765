"""Assembling: turn a trace into ordinary events again, from all its spans, whenever a new span could change it."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from typing import Any

import msgspec
import orjson

from canaryloop.analysis.backlog import AWAITED_BATCHES, SPAN_BATCHES
from canaryloop.analysis.prices import Rate, rates_for
from canaryloop.analysis.settling.batches import IN_BATCHES, Batches, Ledger
from canaryloop.analysis.settling.settle import Progress
from canaryloop.analysis.settling.withdrawal import Withdrawn, withdraw_turns
from canaryloop.clock import time_of
from canaryloop.ingest.batch import Checker
from canaryloop.ingest.limits import cut_to_limits
from canaryloop.ingest.otlp.parties import read_by_party
from canaryloop.ingest.otlp.rows import Span
from canaryloop.ingest.otlp.trace import Trace, read_trace
from canaryloop.ingest.redaction import with_content
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.events import OBSERVATION_KEY, RESPONSE_KEY, SESSION_KEY, insert_events
from canaryloop.streams.roster import Roster
from canaryloop.streams.session_scores import session_events, with_session_scores

_TRACES_AT_ONCE = 3000
# A turn's revision is its number of rows times this, plus how often other settings have changed it since.
_REVISIONS_A_ROW = 1000
_PRICE_SLOT_US = 30 * 60 * 10**6

_TOUCHED = f"""
    WITH fresh AS (SELECT trace_id FROM spans WHERE {IN_BATCHES} AND NOT kept)
    SELECT DISTINCT trace_id FROM spans
    WHERE trace_id IN (SELECT trace_id FROM fresh) AND kind NOT IN ('', 'evaluation', 'details')
"""
_NAMED_RESPONSES = f"""
    SELECT DISTINCT response_id FROM spans WHERE {IN_BATCHES} AND startsWith(trace_id, '{RESPONSE_KEY}')
"""
_OF_RESPONSES = "SELECT DISTINCT trace_id FROM spans WHERE response_id IN {ids:Array(String)} AND kind != 'evaluation'"
_NAMED = f"SELECT DISTINCT trace_id FROM spans WHERE {IN_BATCHES} AND startsWith(trace_id, {{prefix:String}})"
_OF_OBSERVATIONS = "SELECT DISTINCT trace_id FROM spans WHERE span_id IN {ids:Array(String)} AND kind != 'evaluation'"
_ROOTLESS = f"""
    SELECT DISTINCT trace_id FROM traces FINAL
    WHERE trace_id IN (SELECT trace_id FROM spans WHERE {IN_BATCHES}) AND NOT has_root
        AND arrived <= fromUnixTimestamp64Micro({{last:Int64}})
"""
_AMONG = "trace_id IN {ids:Array(String)}"


@dataclass
class _Stored:
    """The rows under one trace id, by content."""

    rows: dict[int, Span] = field(default_factory=dict)
    kept: set[int] = field(default_factory=set)
    arrived: int = 0


def assemble(
    store: Store,
    settings: Settings,
    progress: Progress | None = None,
    *,
    again: bool = False,
    wait: bool = True,
    roster: Roster | None = None,
) -> None:
    """Store the events of every trace that new spans have touched, or whose wait for its root is over.

    With `again`, of all traces. Without `wait`, no more spans are to come. Calls may overlap, in one process or
    several. One that fails leaves its spans pending. `roster` may refuse a trace that has not been a turn yet.
    """
    patience = round(settings.otlp_wait_seconds * 1e6) if wait else 0
    with store.connection() as connection:
        assembler = _Assembler(store, connection, settings, patience, roster)
        batches = SPAN_BATCHES.everything(connection) if again else SPAN_BATCHES.pending(connection)
        assembler.work_off(SPAN_BATCHES, batches, _touched, progress)
        if (awaited := AWAITED_BATCHES.pending(connection)).events:
            # Only what has been assembled has a row in `traces` to be found by.
            pending = SPAN_BATCHES.pending(connection).received
            due = awaited.received < min([connection.now_us() - patience, *pending[:1]])
            assembler.work_off(AWAITED_BATCHES, Batches(awaited.received[due], awaited.sizes[due]), _rootless, progress)


def _touched(connection: Connection, batches: Batches) -> list[str]:
    ids = {row[0] for row in connection.rows(_TOUCHED, **batches.parameters)}
    for responses in _in_parts([row[0] for row in connection.rows(_NAMED_RESPONSES, **batches.parameters)]):
        ids.update(row[0] for row in connection.rows(_OF_RESPONSES, ids=responses))
    for observations in _in_parts(_named(connection, batches, OBSERVATION_KEY)):
        ids.update(row[0] for row in connection.rows(_OF_OBSERVATIONS, ids=observations))
    return sorted(ids)


def _named(connection: Connection, batches: Batches, prefix: str) -> list[str]:
    return [row[0].removeprefix(prefix) for row in connection.rows(_NAMED, prefix=prefix, **batches.parameters)]


def _rootless(connection: Connection, batches: Batches) -> list[str]:
    return [row[0] for row in connection.rows(_ROOTLESS, **batches.parameters)]


def _in_parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _TRACES_AT_ONCE] for start in range(0, len(ids), _TRACES_AT_ONCE))


def _without_placeholders(rows: list[Span], trace_id: str, session_ids: SessionIds) -> list[Span]:
    """Replace each placeholder session id by nothing if a span names a real session, and else by the turn's own."""
    named = {row.session_id for row in rows} - {""}
    if not (placeholders := set(filter(session_ids.is_placeholder, named))):
        return rows
    own = session_ids.of_turn(min(placeholders), trace_id) if placeholders == named else ""
    return [msgspec.structs.replace(row, session_id=own) if row.session_id in placeholders else row for row in rows]


class _Assembler:
    def __init__(
        self, store: Store, connection: Connection, settings: Settings, patience: int, roster: Roster | None
    ) -> None:
        self._store, self._connection, self._patience, self._roster = store, connection, patience, roster

        @cache
        def rates(model: str, slot: int) -> list[Rate]:
            return rates_for(model, time_of(slot * _PRICE_SLOT_US), settings.prices)

        self._rates = rates

    def work_off(
        self,
        ledger: Ledger,
        batches: Batches,
        find: Callable[[Connection, Batches], list[str]],
        progress: Progress | None,
    ) -> None:
        done = 0
        for some in batches.passes():
            for ids in _in_parts(find(self._connection, some)):
                with copying(self._store):
                    written = self._assemble(ids, [])
                    while written:
                        written = self._assemble(sorted({row["trace_id"] for row in written}), written)
            if ledger is SPAN_BATCHES:
                self._score_sessions(_named(self._connection, some, SESSION_KEY))
            ledger.mark(self._connection, some)
            done += some.events
            if progress:
                progress(done, batches.events)

    def _assemble(self, ids: list[str], written: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Returns what it wrote of the traces that have grown meanwhile, to be given to another call.

        Another process may have assembled those already, without seeing what this one was about to write.
        """
        connection = self._connection
        stamp = connection.now_us()
        # Before the spans, so that none of these rows rests on a span that this pass does not see.
        known: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for old in [*connection.records(f"SELECT * FROM traces FINAL WHERE {_AMONG}", ids=ids), *written]:
            known[old["trace_id"]].append(old)
        stored = self._read(ids)
        responses = {RESPONSE_KEY + row.response_id for each in stored.values() for row in each.rows.values()}
        evaluations = self._read(sorted(responses - {RESPONSE_KEY}))

        observed = self._scores(OBSERVATION_KEY, (row.span_id for own in stored.values() for row in own.rows.values()))

        checker = Checker(time_of(stamp) + timedelta(days=1))
        standing, outdated, withdrawn, events = [], [], [], []
        for trace_id, own in stored.items():
            keys = sorted({RESPONSE_KEY + row.response_id for row in own.rows.values()} & evaluations.keys())
            judging = [row for key in keys for row in evaluations[key].rows.values()]
            judging += [score for row in own.rows.values() for score in observed.get(row.span_id, ())]
            if any(row.expired for row in own.rows.values()) and any(old["revision"] for old in known[trace_id]):
                events.append(self._late_reactions(trace_id, own, judging, known[trace_id], checker))
                continue
            traces, fates = self._traces(trace_id, own, judging), {}
            for trace in traces:
                row, rows = self._fate_of(trace, own, known[trace_id], stamp, checker)
                standing.append(row)
                events.append(rows)
                fates[row["agent"], row["session_id"]] = row["fate"]
            for old in known[trace_id]:
                fate = fates.get((old["agent"], old["session_id"]))
                if old["revision"] and fate != "turn":
                    reactions = [event for trace in traces for event in trace.reactions]
                    times = [event["time"] for event in reactions]
                    outcomes = [event["time"] for event in reactions if "turn_id" not in event]
                    withdrawn.append(Withdrawn(old["agent"], old["session_id"], trace_id, old["time"], times, outcomes))
                if fate is None:
                    outdated.append(old | {"assembled": time_of(stamp), "deleted": 1})

        # An identity is on record before its turn is stored and until it is withdrawn, so no crash can strand a turn.
        left = [turn.session_id for turn in withdrawn]
        withdraw_turns(connection, with_session_scores(connection, withdrawn, self._scores(SESSION_KEY, left)))
        if standing or outdated:
            connection.insert_json("traces", b"\n".join(map(orjson.dumps, standing + outdated)))
        insert_events(self._store, with_content(b"".join(events)))
        self._score_sessions([*left, *(row["session_id"] for row in standing if row["fate"] == "turn")])
        self._keep(stored)
        grown = self._grown(stored) if self._store.shared else set()
        return [row for row in standing if row["trace_id"] in grown]

    def _scores(self, prefix: str, ids: Iterable[str]) -> dict[str, list[Span]]:
        """By id, the Langfuse scores that name only that. Most stores have none, which is cheap to find out."""
        any_such = "SELECT 1 FROM spans WHERE startsWith(trace_id, {prefix:String}) LIMIT 1"
        if not self._connection.rows(any_such, prefix=prefix):
            return {}
        stored = self._read(sorted({prefix + each for each in ids}))
        return {key.removeprefix(prefix): list(own.rows.values()) for key, own in stored.items()}

    def _score_sessions(self, sessions: list[str]) -> None:
        if sessions and (events := session_events(self._connection, self._scores(SESSION_KEY, sessions))):
            checker = Checker(self._connection.now() + timedelta(days=1))
            insert_events(self._store, with_content(checker.check(enumerate(map(orjson.dumps, events))).rows))

    def _read(self, ids: list[str]) -> dict[str, _Stored]:
        stored: dict[str, _Stored] = defaultdict(_Stored)
        for some in _in_parts(ids):
            columns = ", ".join(Span.__struct_fields__)
            table = self._connection.table(
                f"SELECT {columns}, content, kept, toUnixTimestamp64Micro(received) AS at FROM spans WHERE {_AMONG}",
                ids=some,
            )
            for row in table.to_pylist():
                content, kept, at = row.pop("content"), row.pop("kept"), row.pop("at")
                row["attributes"] = dict(row["attributes"])
                own = stored[row["trace_id"]]
                own.rows[content] = msgspec.convert(row, Span, strict=False)
                if kept:
                    own.kept.add(content)
                else:
                    own.arrived = max(own.arrived, at)
        return stored

    def _traces(self, trace_id: str, own: _Stored, evaluations: Sequence[Span]) -> list[Trace]:
        # Of two accounts of one span the later end stands, then the content's hash.
        rows = [row for _, _, row in sorted((row.end_us, content, row) for content, row in own.rows.items())]
        rows = _without_placeholders(rows, trace_id, self._store.session_ids)
        slot = min((row.start_us for row in rows if row.kind), default=0) // _PRICE_SLOT_US
        read = partial(read_trace, trace_id, rates=lambda model: self._rates(model, slot))
        return list(read_by_party([*rows, *evaluations], read))

    def _late_reactions(
        self, trace_id: str, own: _Stored, judging: list[Span], known: list[dict[str, Any]], checker: Checker
    ) -> bytes:
        """Without its text a trace would make another turn, so its turn stands, and only new reactions are added."""
        expired = _Stored({content: row for content, row in own.rows.items() if row.expired})
        before = self._traces(trace_id, expired, [row for row in judging if row.expired])
        stored = [event for trace in before for event in trace.reactions]
        turns = {(old["agent"], old["session_id"]) for old in known if old["revision"]}
        late = [
            event
            for trace in self._traces(trace_id, own, judging)
            if (trace.turn["agent"], trace.turn["session_id"]) in turns
            for event in trace.reactions
            if event not in stored
        ]
        return checker.check(enumerate(map(orjson.dumps, late))).rows

    def _fate_of(
        self, trace: Trace, own: _Stored, known: list[dict[str, Any]], stamp: int, checker: Checker
    ) -> tuple[dict[str, Any], bytes]:
        """The trace's row of `traces`, and the rows of its events."""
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
        if not trace.has_root and own.arrived > stamp - self._patience and not any(old["revision"] for old in known):
            return row | {"fate": "waiting"}, b""
        if trace.fault and not trace.offline:
            return row | {"fate": "refused", "reason": trace.fault}, b""
        if trace.offline or not turn["agent"] or not turn["version"]:
            return row | {"fate": "offline" if trace.offline else "no_version" if turn["agent"] else "no_agent"}, b""
        digest = zlib.crc32(orjson.dumps(turn, option=orjson.OPT_SORT_KEYS))
        revision = max(
            [len(own.rows) * _REVISIONS_A_ROW, *(old["revision"] + (old["digest"] != digest) for old in known)]
        )
        batch = checker.check(enumerate(map(orjson.dumps, [turn | {"revision": revision}, *trace.reactions])))
        if not batch.accepted["turn"]:
            return row | {"fate": "refused", "reason": batch.rejected[0].reason}, b""
        is_new = not any(old["revision"] for old in known)
        if is_new and self._roster and (fault := self._roster.refusal(turn["agent"], turn["version"])):
            return row | {"fate": "refused", "reason": fault.reason}, b""
        return row | {"fate": "turn", "revision": revision, "digest": digest}, batch.rows

    def _keep(self, stored: dict[str, _Stored]) -> None:
        """Spans of no kind expire, unless they are found in an agent's trace."""
        if ids := [
            trace_id
            for trace_id, own in stored.items()
            if any(not row.kind and content not in own.kept for content, row in own.rows.items())
        ]:
            self._connection.execute(
                f"INSERT INTO spans SELECT * REPLACE (true AS kept) FROM spans WHERE {_AMONG} AND kind = ''", ids=ids
            )

    def _grown(self, stored: dict[str, _Stored]) -> set[str]:
        counts = self._connection.rows(
            f"SELECT trace_id, uniqExact(content) FROM spans WHERE {_AMONG} GROUP BY trace_id", ids=list(stored)
        )
        return {trace_id for trace_id, count in counts if count > len(stored[trace_id].rows)}
