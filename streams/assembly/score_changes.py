"""Reads what can change a stored score: its deletion, its update, or its name turning out to be a rating scale."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from canaryloop.ingest.sdks.langfuse.changes import Resolution, resolve, score_ids
from canaryloop.ingest.traces.evaluations import fold
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.store.database import Connection
from canaryloop.store.events import CHANGE_KEY, SCORE_KEY
from canaryloop.streams.assembly.stored_spans import in_parts, rows_under

_IS_CHANGE = f"startsWith(trace_id, '{CHANGE_KEY}')"
_OF_SCORES = f"SELECT DISTINCT trace_id FROM spans WHERE span_id IN {{ids:Array(String)}} AND NOT {_IS_CHANGE}"
_MAYBE_ONE_STAR = f"""
    SELECT DISTINCT trace_id FROM spans
    WHERE kind = 'evaluation' AND name IN {{names:Array(String)}} AND NOT {_IS_CHANGE}
        AND (value = 1 OR span_id IN (SELECT span_id FROM spans WHERE {_IS_CHANGE}))
"""


class ScoreChanges:
    """The changes to some evaluations, and all agents' scales, as they were stored at one moment."""

    def __init__(self, connection: Connection, meanings: Meanings, rows: Iterable[Span]) -> None:
        self._connection, self._meanings = connection, meanings
        self._evaluations = [row for row in rows if row.kind == "evaluation"]
        self._changes, self._scales = self._read()
        self._new_scales: set[tuple[str, str]] = set()

    def resolve(self, agent: str, evaluations: Sequence[Span]) -> Resolution:
        """Apply the changes to evaluations that count for this agent. One sent with another's token is ignored."""
        changes = [
            change
            for score_id in score_ids(evaluations)
            for change in self._changes.get(score_id, ())
            if change.only_for in ("", agent)
        ]
        return resolve([*evaluations, *changes], self._scales.get(agent, ()), self._meanings)

    def note_scales(self, agent: str, names: Iterable[str]) -> None:
        self._new_scales |= {(agent, name) for name in names if name not in self._scales.get(agent, ())}

    def store_scales(self) -> None:
        """Store the scales that were noted. `unapplied_scales` then lists them."""
        if self._new_scales:
            agents, names = zip(*self._new_scales, strict=True)
            self._connection.insert("scales", {"agent": list(agents), "name": list(names)})

    def is_outdated(self) -> bool:
        """Return whether a change or a scale has been stored since, which another process may have applied already."""
        changes, scales = self._read()
        return scales != self._scales or sum(map(len, changes.values())) != sum(map(len, self._changes.values()))

    def _read(self) -> tuple[dict[str, list[Span]], dict[str, set[str]]]:
        scales = defaultdict(set)
        for agent, name in self._connection.rows("SELECT agent, name FROM scales") if self._evaluations else ():
            scales[agent].add(name)
        return rows_under(self._connection, CHANGE_KEY, score_ids(self._evaluations)), scales


def keys_of_scores(connection: Connection, ids: list[str]) -> list[str]:
    """Return the trace ids, or the keys in their place, of the scores that have these ids."""
    return [
        key for some in in_parts(SCORE_KEY + each for each in ids) for (key,) in connection.rows(_OF_SCORES, ids=some)
    ]


def unapplied_scales(connection: Connection) -> list[tuple[str, str]]:
    """Return the agent and the name of each scale whose earlier scores have not been read again."""
    return [(agent, name) for agent, name in connection.rows("SELECT agent, name FROM scales FINAL WHERE NOT applied")]


def keys_on_scales(connection: Connection, scales: list[tuple[str, str]]) -> list[str]:
    """Return the trace ids, or the keys in their place, of the scores that may be a 1 on one of these scales."""
    folded = {name for _, name in scales}
    spellings = connection.rows("SELECT DISTINCT name FROM spans WHERE kind = 'evaluation'")
    names = [name for (name,) in spellings if fold(name) in folded]
    return [key for some in in_parts(names) for (key,) in connection.rows(_MAYBE_ONE_STAR, names=some)]


def mark_applied(connection: Connection, scales: list[tuple[str, str]]) -> None:
    agents, names = zip(*scales, strict=True)
    connection.insert("scales", {"agent": list(agents), "name": list(names), "applied": [1] * len(scales)})
