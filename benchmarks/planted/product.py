"""Has the product's own code judge and explain a simulated release, from arrays or all the way from events."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.calibration.product import START, VERSIONS, sample_of, send
from benchmarks.planted.releases import ATTRIBUTES, ERRORS, MODELS, ROLES, SCENARIOS, TOOLS, Release
from canaryloop.analysis.comparison.compare import compare
from canaryloop.analysis.comparison.guards import choose_guards
from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.comparison.report import MetricResult, Report
from canaryloop.analysis.comparison.run_tests import run_tests
from canaryloop.analysis.comparison.verdict import decide
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.reading import Reading, Scope, Side
from canaryloop.analysis.explanation.versions import explain_metrics, explained
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.settings import Settings
from canaryloop.store.database import Store

_KEYS = ("completion", "cost", "latency_p95", "error", "tool_error", "declared_completion")
_RULES = Rules()
_METRIC_SET = MetricSet(
    [metric_named(key) for key in _KEYS],
    {"outcome", "cost", "latency", "error", "tools"},
    {key: guard for key, guard in choose_guards(_RULES).items() if key in _KEYS},
    ignore_time=False,
)


def judge(release: Release) -> tuple[str, dict[str, MetricResult]]:
    """Return the verdict under the default guards, and the metrics."""
    sessions, turns = release.sessions, release.turns
    rows = [sessions[name] for name in ("user", "second", "canary")]
    of_sessions = {name: sessions[name] for name in ("completed", "cost_usd", "call_failed", "steps")}
    of_sessions |= {"outcome": sessions["completed"], "failure_signs": np.zeros(rows[0].size, np.uint16)}
    of_turns = {"latency_ms": turns["latency_ms"], "failed": turns["error"] > 0}
    user, second, canary = (each[turns["session"]] for each in rows)
    samples = {
        "sessions": sample_of("sessions", rows[0], rows[1], rows[2], of_sessions),
        "turns": sample_of("turns", user, second, canary, of_turns),
    }
    findings = run_tests(samples, _METRIC_SET, _RULES.alpha, end_of(release))
    return decide(findings, [], overdue=False)[0], {each.metric.key: each.result for each in findings.measurements}


def explain(release: Release, metrics: dict[str, MetricResult]) -> list[Cause]:
    """Return the causes, with each error named as its lookup would."""
    scope = Scope("agent", Side(VERSIONS[0]), Side(VERSIONS[1]), end_of(release))
    causes = explain_metrics(metrics, scope, lambda scope, _: _reading(release, scope.canary.since))
    return [
        each.model_copy(update={"value": ERRORS[int(each.value, 16) - 1]}) if each.error_kind else each
        for each in causes
    ]


def report_from_events(store: Store, release: Release, agent: str) -> Report:
    settings, now, options = Settings(), end_of(release), Options(maturity_minutes=0)
    send(store, settings, list(events(release, agent)), now)
    report = compare(store, settings, agent=agent, control=VERSIONS[0], canary=VERSIONS[1], options=options, now=now)
    return explained(store, settings, report, options, now)


def end_of(release: Release) -> datetime:
    return START + timedelta(seconds=int(release.sessions["second"][-1]) + 1)


def events(release: Release, agent: str, start: datetime = START) -> Iterator[dict[str, Any]]:
    sessions, turns, calls = (
        [dict(zip(table, row, strict=True)) for row in zip(*(each.tolist() for each in table.values()), strict=True)]
        for table in (release.sessions, release.turns, release.calls)
    )

    def message(row: dict[str, Any], number: int) -> str:
        return ERRORS[row["error"] - 1].replace("#", str(number)) if row["error"] else ""

    def common(number: int) -> dict[str, Any]:
        time = start + timedelta(seconds=sessions[number]["second"])
        return {"agent": agent, "session_id": f"s{number}", "time": time.isoformat()}

    tools: list[list[dict[str, Any]]] = [[] for _ in turns]
    for number, call in enumerate(calls):
        sent = {"name": TOOLS[call["tool"]], "error": message(call, number), "latency_ms": call["ms"]}
        tools[call["turn"]].append(sent)
    for number, turn in enumerate(turns):
        session = sessions[turn["session"]]
        attributes = {name: values[session[name]] for name, values in ATTRIBUTES.items()}
        yield common(turn["session"]) | {
            "type": "turn",
            "turn_id": str(number),
            "user_id": f"u{session['user']}",
            "version": VERSIONS[session["canary"]],
            "scenario": SCENARIOS[session["scenario"]],
            "user_role": ROLES[session["user_role"]],
            "model": MODELS[session["model"]],
            "attributes": attributes | {"request": f"r{turn['session']}"},
            "tools": tools[number],
            "error": message(turn, number),
            **{name: turn[name] for name in ("latency_ms", "cost_usd")},
            **{name: int(turn[name]) for name in turn if name.endswith("_tokens")},
        }
    for number, session in enumerate(sessions):
        yield common(number) | {"type": "outcome", "completed": session["completed"]}


def _reading(release: Release, since: datetime | None) -> Reading:
    """Return the tables that `read_sides` would."""
    sessions, turns, calls = release.sessions, release.turns, release.calls
    size = sessions["user"].size
    attributes = np.column_stack([np.array(values)[sessions[name]] for name, values in ATTRIBUTES.items()])

    def lists(values: np.ndarray, starts: np.ndarray) -> Any:
        return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), pa.array(values))

    starts = np.arange(size + 1) * len(ATTRIBUTES)
    shared = {
        "session": np.arange(size),
        "unit": sessions["user"],
        "second": sessions["second"] + int(START.timestamp()),
        "side": sessions["canary"].astype(np.int8),
        "scenario_name": np.array(SCENARIOS)[sessions["scenario"]],
        "role_name": np.array(ROLES)[sessions["user_role"]],
        "model_name": np.array(MODELS)[sessions["model"]],
        "attribute_names": lists(np.tile(list(ATTRIBUTES), size), starts),
        "attribute_values": lists(attributes.ravel(), starts),
    }
    starts = np.searchsorted(calls["turn"], np.arange(turns["session"].size + 1))
    of_sessions = {"turn_count": sessions["turn_count"], "mature": np.ones(size, bool)}
    of_sessions |= {f"value: {key}": sessions["completed"] for key in ("completion", "declared_completion")}
    of_sessions |= {"value: cost": sessions["cost_usd"], "value: tool_error": sessions["call_failed"]}
    of_turns = {name: turns[name] for name in turns if name not in ("session", "error")} | {
        "tools": lists(np.array(TOOLS)[calls["tool"]], starts),
        "tool_errors": lists(calls["error"].astype(np.uint64), starts),
        "tool_ms": lists(calls["ms"], starts),
        "error_kind": turns["error"].astype(np.uint64),
        "value: latency_p95": turns["latency_ms"],
        "value: error": turns["error"] > 0,
    }
    by_turn = pa.table(shared).take(turns["session"])
    tables = pa.table(shared | of_sessions), pa.table({name: by_turn[name] for name in shared} | of_turns)
    first, second = (
        each.filter(pa.array(each["second"].to_numpy() >= (since or START).timestamp())) for each in tables
    )
    return Reading(first, second)
