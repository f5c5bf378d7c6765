"""Finds the kinds of event and field that only traffic outside a filter has sent.

`seen` is by agent. Without this, outcomes from staging alone would make production's completion look measured.
"""

from canaryloop.analysis.metrics.definitions import SCORE_PREFIX
from canaryloop.analysis.sessions.traffic_filter import TrafficFilter
from canaryloop.signals import SIGNALS, SentAs
from canaryloop.store.database import Connection

# A signal that settling can also find in the question is surely an event only where no question was sent.
_EVENTS = {
    signal.key: f"({signal.column} AND NOT asked)" if signal.found_in == "question" else signal.column
    for signal in SIGNALS
    if signal.sent_as
}


def _any_event(sent_as: SentAs) -> str:
    return " OR ".join(_EVENTS[signal.key] for signal in SIGNALS if signal.sent_as == sent_as)


# By table, the condition under which a row shows each kind.
_SHOWN_BY = {
    "sessions": _EVENTS
    | {
        "feedback": _any_event("feedback"),
        "signal": _any_event("signal"),
        "outcome": "outcome IS NOT NULL",
        "pushback": "pushback",
        "question": "asked",
        "answer": "answered",
        "tools": "tools_sent",
    },
    "turns": {
        "turn": "true",
        "error": "error_sent",
        "latency": "latency_ms IS NOT NULL",
        "cost": "cost_usd IS NOT NULL",
    },
}


def kinds_sent_elsewhere(connection: Connection, agent: str, kinds: set[str], traffic: TrafficFilter) -> set[str]:
    """Return those of the agent's `kinds` that some of its rows show, and none of the rows that `traffic` chooses."""
    # Most kinds show in the first few rows, which spares reading the whole history for them.
    doubtful = kinds - _kinds_shown(connection, agent, kinds, traffic, traffic.sql, most_rows=20_000)
    doubtful -= _kinds_shown(connection, agent, doubtful, traffic, traffic.sql)
    if "turn" in doubtful:
        # Nothing is chosen yet. The report then lacks data, and must not ask for events that the agent does send.
        return set()
    return _kinds_shown(connection, agent, doubtful, traffic, f"NOT ({traffic.sql})")


def _kinds_shown(
    connection: Connection, agent: str, kinds: set[str], traffic: TrafficFilter, condition: str, most_rows: int = 0
) -> set[str]:
    """Return those of the `kinds` that show in the rows that meet an SQL condition, or in the first `most_rows`."""
    shown: set[str] = set()
    for table, conditions in _SHOWN_BY.items():
        lists = [f"if(countIf({sql}) > 0, ['{kind}'], [])" for kind, sql in conditions.items() if kind in kinds]
        if table == "sessions" and any(kind.startswith(SCORE_PREFIX) for kind in kinds):
            lists.append(f"arrayMap(name -> '{SCORE_PREFIX}' || name, groupUniqArrayArray(mapKeys(scores)))")
        if lists:
            rows = f"SELECT * FROM {table} FINAL WHERE agent = {{agent:String}} AND {condition}"
            limit = f"LIMIT {most_rows} SETTINGS max_threads = 1, max_block_size = 4096" if most_rows else ""
            select = f"SELECT arrayConcat({', '.join(lists)}) FROM ({rows} {limit})"
            shown.update(connection.value(select, agent=agent, **traffic.parameters))
    return shown & kinds
