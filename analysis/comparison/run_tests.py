"""Runs the tests of a comparison on its samples. Nothing here reads the store."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

from canaryloop.analysis.comparison.completion import CompletionEvidence
from canaryloop.analysis.comparison.coverage import Coverage
from canaryloop.analysis.comparison.guards import Guard, narrowed
from canaryloop.analysis.comparison.measurements import MetricSet
from canaryloop.analysis.comparison.one_sided_signals import CHANNELS, MIXED, OneSidedSignals
from canaryloop.analysis.comparison.samples import Sample, Samples
from canaryloop.analysis.comparison.segment_values import SegmentValue
from canaryloop.analysis.comparison.segments import judge_segments, segment_harms
from canaryloop.analysis.comparison.verdict import Findings
from canaryloop.analysis.comparison.warnings import incomplete_data, routing
from canaryloop.analysis.metrics.definitions import JUDGE_KEY
from canaryloop.analysis.prices.lookup import UnpricedModels
from canaryloop.analysis.statistics.classic import plain_values


def expressions(metric_set: MetricSet, table: str) -> set[str]:
    """Return the SQL expressions that `run_tests` needs in a table's sample."""
    flags = {flag for channel in CHANNELS if channel.table == table for flag in channel.flags}
    others = {"failure_signs", "unpriced", MIXED} if table == "sessions" else set()
    return metric_set.expressions(table) | flags | others


def run_tests(
    samples: Samples,
    metric_set: MetricSet,
    alpha: float,
    now: datetime,
    *,
    shares: routing.Shares = (),
    segment_values: Sequence[SegmentValue] = (),
    unpriced_models: UnpricedModels | None = None,
) -> Findings:
    """Test every metric on the samples, in total and by segment.

    The tests are first restricted to what both versions report, which changes the samples. The margins are then fitted
    to the evidence that is left.
    """
    keys, ignore_time = metric_set.guards.keys(), metric_set.ignore_time
    one_sided, coverage = OneSidedSignals(samples, ignore_time=ignore_time), Coverage(samples, ignore_time)
    coverage.check_fields(skip_outcomes=one_sided.ignores_outcomes or one_sided.declares_only_failures)
    guards_cost = any(metric.unit == "usd" and metric.key in keys for metric in metric_set.metrics)
    unpriced_share = coverage.check_costs() if guards_cost else 0.0
    evidence = CompletionEvidence(samples["sessions"], metric_set.kinds_sent)
    metric_set = replace(metric_set, guards=_fitted_guards(samples["sessions"], metric_set, evidence))

    # The segments take about as long as the total, and numpy lets the two run at once.
    with ThreadPoolExecutor(1, "segments") as pool:
        judging = pool.submit(judge_segments, segment_values, samples, metric_set, alpha)
        measurements = metric_set.measure(samples, alpha)
        judged = judging.result()
    guards = [each for each in measurements if each.result.guard]

    apart = list(routing.no_overlap(samples, ignore_time=ignore_time))
    coverage.check_signals(keys & metric_set.measured, evidence)
    warnings = [
        *apart,
        *routing.canary_silent(samples["turns"], shares, now),
        *(() if apart else routing.untested_traffic(samples, guards, now, ignore_time=ignore_time)),
        *coverage.warnings(),
        *one_sided.warnings(keys, mostly_inferred=evidence.mostly_inferred),
        *routing.sample_ratio(samples["sessions"].whole_users, shares),
        *incomplete_data.unpriced_model(unpriced_models or UnpricedModels(), unpriced_share),
        *segment_harms(judged, {each.metric.key for each in guards if each.harm.proves_harm}),
    ]
    declared = next(each.result for each in measurements if each.metric.key == "declared_completion")
    return Findings(
        measurements=measurements,
        unmeasured_guards=metric_set.unmeasured_guards,
        segments=[each.segment for each in judged],
        warnings=warnings,
        canary_span=samples["turns"].canary_span,
        completion_basis=evidence.basis(declared, one_sided.ignored_signs),
        guards_completion="completion" in keys,
        shortfall=evidence.shortfall(keys),
        lacks_evidence=evidence.is_lacking(keys),
    )


def _fitted_guards(sessions: Sample, metric_set: MetricSet, evidence: CompletionEvidence) -> dict[str, Guard]:
    """Return the guards with margins that are not diluted by the sessions that could show nothing."""
    guards, measured = dict(metric_set.guards), metric_set.measured
    if "tool_error" in guards and "tool_error" in measured and not guards["tool_error"].holds_promotion:
        calling = max(share or 0 for share in plain_values(sessions.rows, sessions.flags("steps")))
        guards["tool_error"] = narrowed(guards["tool_error"], calling)
    judged = plain_values(sessions.rows, sessions.known(measured[JUDGE_KEY].value))[0] if JUDGE_KEY in measured else 0
    return evidence.adjust(guards, measured, judged_share=judged or 0)
