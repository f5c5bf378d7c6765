"""Finds faults in Langfuse's scores and OpenTelemetry's evaluations, which wait for a trace to name their agent."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from canaryloop.analysis.doctor.commands import toml_text
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.doctor.unmatched import GRACE, GRAVE_SHARE, MOST_EXAMPLES, quoted
from canaryloop.analysis.sessions.orphans import MOST_EXAMINED
from canaryloop.store.database import Connection
from canaryloop.store.events import CHANGE_KEY, OBSERVATION_KEY, RESPONSE_KEY, SCORE_KEY, SESSION_KEY

_MOST_SCALES = 10

# An evaluation that names a trace and a response has a row under each.
_LATEST = f"""
    SELECT
        groupUniqArray(trace_id), startsWith(span_id, '{SCORE_KEY}'), name, if(on_scale, value, NULL), min(received),
        only_for
    FROM (
        SELECT trace_id, span_id, start_us, response_id, name, value, on_scale, received, only_for
        FROM spans
        WHERE received >= {{since:DateTime64(6, 'UTC')}} AND kind = 'evaluation'
            AND NOT startsWith(trace_id, '{CHANGE_KEY}')
        ORDER BY received DESC, start_us, span_id
        LIMIT {MOST_EXAMINED}
    )
    GROUP BY if(response_id = '', trace_id, response_id), span_id, start_us, name, value, on_scale, only_for
    ORDER BY max(received) DESC, start_us, span_id
"""
_SPANS = "SELECT DISTINCT {0}, trace_id FROM spans WHERE {0} IN {{ids:Array(String)}} AND kind != 'evaluation'"
_TRACES_BY_KEY = {
    RESPONSE_KEY: _SPANS.format("response_id"),
    OBSERVATION_KEY: _SPANS.format("span_id"),
    SESSION_KEY: """
        SELECT session_id, trace_id FROM traces FINAL
        WHERE trace_id IN (SELECT trace_id FROM traces WHERE session_id IN {ids:Array(String)})
            AND session_id IN {ids:Array(String)}
        LIMIT 1 BY session_id, agent
    """,
}
_AGENTS = "SELECT trace_id, agent, fate = 'offline' FROM traces FINAL WHERE trace_id IN {ids:Array(String)}"


@dataclass(frozen=True)
class _Evaluation:
    """A stored score. `keys` are its rows' trace ids, and `on_scale` is its value if a yes or no was expected."""

    keys: list[str]
    is_langfuse: bool
    name: str
    on_scale: float | None
    received: datetime
    only_for: str


def check_evaluations(connection: Connection, only: str, since: datetime, now: datetime) -> Iterator[Finding]:
    latest = [_Evaluation(*row) for row in connection.rows(_LATEST, since=since)]
    if not latest:
        return
    agents = _agents(connection, {key for each in latest for key in each.keys})
    lost, scales = [], defaultdict(list)
    for each in latest:
        owners = {owner for key in each.keys for owner in agents[key] if each.only_for in ("", owner[0])}
        if not owners:
            lost.append(each)
        for agent in {agent for agent, is_offline in owners if not is_offline}:
            if each.on_scale is not None and only in ("", agent):
                scales[agent, each.name, each.is_langfuse].append(each.on_scale)
    if lost:
        yield _orphans(lost, len(latest), now)
    for (agent, name, is_langfuse), values in sorted(scales.items())[:_MOST_SCALES]:
        yield _scale(agent, name, values, is_langfuse)


def _agents(connection: Connection, keys: set[str]) -> defaultdict[str, set[tuple[str, bool]]]:
    """Return by key the agent of each trace that it names, and whether that trace is offline.

    A trace that became no turn is among them, since it has a finding of its own.
    """
    keys_of = defaultdict(list, {key: [key] for key in keys if not key.startswith(tuple(_TRACES_BY_KEY))})
    for prefix, sql in _TRACES_BY_KEY.items():
        if ids := sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix)):
            for named, trace_id in connection.rows(sql, ids=ids):
                keys_of[trace_id].append(prefix + named)
    agents = defaultdict[str, set[tuple[str, bool]]](set)
    for trace_id, agent, is_offline in connection.rows(_AGENTS, ids=sorted(keys_of)):
        for key in keys_of[trace_id]:
            agents[key].add((agent, bool(is_offline)))
    return agents


def _orphans(lost: Sequence[_Evaluation], examined: int, now: datetime) -> Finding:
    lasting = sum(each.received < now - GRACE for each in lost)
    level: Level = "problem" if lasting >= GRAVE_SHARE * examined else "warning" if lasting else "note"
    return Finding(
        level=level,
        code="orphans",
        subject="no_trace",
        message=f"No agent's trace was found for {len(lost):,} of the latest {examined:,} Langfuse scores and "
        f"OpenTelemetry evaluations.{'' if lasting else ' The trace may still be on its way.'}",
        effect="They are kept, but count in no metric and reach no review.",
        count=len(lost),
        examples=list(dict.fromkeys(map(_example, lost)))[:MOST_EXAMPLES],
        fix=Fix(
            text="Export every trace to this service, with no sampling, and name the trace of the turn itself. "
            "If turns come from the client or as events, send their feedback and scores that way too."
        ),
    )


def _example(evaluation: _Evaluation) -> str:
    noun, _, name = max(evaluation.keys).partition(":")
    return f"{quoted(evaluation.name)} for " + (f"{noun} {quoted(name)}" if name else f"trace {noun}")


def _table(highest: float) -> str:
    """Return the votes of the smallest usual scale that has this value: up to 1, 5, 10 or 100."""
    if 1 < highest <= 5:
        return '{ "1..2" = "thumbs_down", "3" = "retract", "4..5" = "thumbs_up" }'
    top = 10 ** math.ceil(math.log10(max(highest, 1)))
    return f'{{ "-{top}..{top * 0.4:g}" = "thumbs_down", "{top * 0.7:g}..{top}" = "thumbs_up", "*" = "retract" }}'


def _scale(agent: str, name: str, values: Sequence[float], is_langfuse: bool) -> Finding:
    if is_langfuse:
        fix = Fix(
            text='List its values in the settings, or make it a "score". Check the ranges, and for an outcome write '
            "not_completed, ignore and completed. Earlier scores keep the meaning they had.",
            snippet=f"[langfuse_scores]\n{toml_text(name)} = {_table(max(values))}",
            route="langfuse",
        )
    else:
        fix = Fix(text="Give each the label thumbs_up or thumbs_down, or use another name.", route="opentelemetry")
    return Finding(
        # Between 0 and 1, the ends at least mean what they are taken for.
        level="problem" if max(values) > 1 else "warning",
        code="scale",
        subject=name,
        agent=agent or None,
        message=f"The score {quoted(name)} seems to be a scale, with values such as {max(values):g}.",
        effect="Its values count as a score, every 1 included, so it gives no thumbs-up. A 0 still counts as a no."
        if max(values) > 1
        else "Under that name 1 is a yes and 0 is a no. The other values stay a score, whose mean leaves those out.",
        count=len(values),
        fix=fix,
    )
