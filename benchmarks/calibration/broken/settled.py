"""Reads simulated sessions with the product's whole analysis, as if they had been stored and settled."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from benchmarks.calibration.broken.traffic import SCENARIOS, Traffic
from benchmarks.calibration.product import START, sample_of
from canaryloop.analysis.comparison.columns import known_name
from canaryloop.analysis.comparison.guards import choose_guards
from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.comparison.run_tests import run_tests
from canaryloop.analysis.comparison.segment_values import SegmentField, SegmentValue
from canaryloop.analysis.comparison.verdict import decide
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.signals import FAILURE_SIGNS

_RULES = Rules()
_GUARDS = choose_guards(_RULES)
_NAMES = list(dict.fromkeys(SCENARIOS))
_SCENARIO = SegmentField("scenario", tuple(range(len(_NAMES))), len(_NAMES))
_PLACES = np.array([_NAMES.index(name) + 1 for name in SCENARIOS])


def verdicts(traffic: Traffic, looks: list[int]) -> Iterator[Verdict]:
    """Yield the verdict on the sessions that began before each of these seconds. Each session has one turn."""
    tables, kinds = _tables(traffic)
    metric_set = MetricSet([metric_named(key) for key in _GUARDS], kinds, _GUARDS, ignore_time=False)
    by_scenario = traffic.world.harmed == "scenario"
    scenarios = [SegmentValue(_SCENARIO, place, name) for place, name in enumerate(_NAMES, 1)] if by_scenario else []
    for second in looks:
        so_far = slice(np.searchsorted(traffic.second, second))
        rows = (traffic.user[so_far], traffic.second[so_far], traffic.canary[so_far])
        samples = {
            table: sample_of(table, *rows, {name: values[so_far] for name, values in columns.items()})
            for table, columns in tables.items()
        }
        now = START + timedelta(seconds=second)
        yield decide(run_tests(samples, metric_set, _RULES.alpha, now, segment_values=scenarios), [], overdue=False)[0]


def _tables(traffic: Traffic) -> tuple[dict[str, dict[str, np.ndarray]], set[str]]:
    """Return the columns of both tables, by SQL expression, and the kinds of thing that the agent sends."""
    has, texts, tools, errors = traffic.has, *map(traffic.sends, ("texts", "tools", "error"))
    signs = {key: has[key] for key in ("handoff", "thumbs_down")}
    signs |= {"pushback": has["pushback"] & texts, "error": has["error"] & errors}
    failure_signs = sum(flags * np.uint16(FAILURE_SIGNS[key].bit) for key, flags in signs.items())
    outcome, approval = has["declared"] & ~has["failure"], metric_named("approval").value
    segment = {_SCENARIO.sql: _PLACES[traffic.scenario]}
    sessions = {
        **{key: signs[key] for key in ("handoff", "thumbs_down", "pushback")},
        "outcome": outcome,
        known_name("outcome"): has["declared"],
        "completed": np.where(has["declared"], outcome, failure_signs == 0),
        "failure_signs": failure_signs,
        "cost_usd": traffic.cost,
        "thumbs_up": has["thumbs_up"],
        approval: has["thumbs_up"],
        known_name(approval): has["thumbs_up"] | has["thumbs_down"],
        "asked": texts,
        "answered": texts,
        "non_answer": has["non_answer"] & texts,
        "tools_sent": tools,
        "steps": tools,
        "call_failed": has["tool_error"] & tools,
    }
    turns = {"latency_ms": traffic.latency, "failed": signs["error"], "error_sent": errors}
    sent = signs | {"outcome": has["declared"], "thumbs_up": has["thumbs_up"], "feedback": has["thumbs_down"]}
    sent |= {"question": texts, "answer": texts, "tools": tools, "error": errors}
    kinds = {"cost", "latency", *(kind for kind, flags in sent.items() if flags.any())}
    return {"sessions": sessions | segment, "turns": turns | segment}, kinds
