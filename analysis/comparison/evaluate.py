"""From two versions' samples to a verdict. Nothing here reads the store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from canaryloop.analysis.comparison.completion import CompletionEvidence
from canaryloop.analysis.comparison.coverage import Coverage
from canaryloop.analysis.comparison.first_reports import CHANNELS, MIXED, FirstReports
from canaryloop.analysis.comparison.guards import Guard, narrowed
from canaryloop.analysis.comparison.measure import Measurement, MetricSet
from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.comparison.report import CompletionBasis, ReportWarning, Segment, Verdict
from canaryloop.analysis.comparison.samples import Sample, Samples
from canaryloop.analysis.comparison.segments import judging, segment_harms
from canaryloop.analysis.comparison.slices import Slice
from canaryloop.analysis.comparison.verdict import decide
from canaryloop.analysis.comparison.warnings import data as warnings
from canaryloop.analysis.comparison.warnings import traffic as traffic_warnings
from canaryloop.analysis.metrics.definitions import JUDGE_KEY
from canaryloop.analysis.prices.lookup import UnpricedModels
from canaryloop.analysis.statistics.classic import plain_values


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    reason: str
    measurements: list[Measurement]
    warnings: list[ReportWarning]
    segments: list[Segment]
    completion_basis: CompletionBasis | None
    lacks_evidence: bool


def expressions(metric_set: MetricSet, table: str) -> set[str]:
    """Return the SQL expressions that a table's sample must hold."""
    flags = {flag for channel in CHANNELS if channel.table == table for flag in channel.flags}
    return (
        metric_set.expressions(table) | flags | ({"failure_signs", "unpriced", MIXED} if table == "sessions" else set())
    )


def evaluate(
    samples: Samples,
    metric_set: MetricSet,
    rules: Rules,
    now: datetime,
    *,
    shares: traffic_warnings.Shares = (),
    slices: Sequence[Slice] = (),
    unpriced_models: UnpricedModels | None = None,
    stored_warnings: Callable[[], Iterable[ReportWarning]] = tuple,
) -> Findings:
    """Test the samples, which this changes. `stored_warnings` gives those that only the store can tell."""
    keys, ignore_time = metric_set.guards.keys(), metric_set.ignore_time
    first_reports, coverage = FirstReports(samples, ignore_time=ignore_time), Coverage(samples, ignore_time)
    coverage.check_fields(skip_outcomes=first_reports.ignores_outcomes or first_reports.declares_only_failures)
    guards_cost = any(metric.unit == "usd" and metric.key in keys for metric in metric_set.metrics)
    unpriced_share = coverage.check_costs() if guards_cost else 0.0
    evidence = CompletionEvidence(samples["sessions"], metric_set.kinds_sent)
    metric_set = replace(metric_set, guards=_fitted_guards(samples["sessions"], metric_set, evidence))

    with judging(slices, samples, metric_set, rules.alpha) as finish_segments:
        found = list(stored_warnings())
        measurements = metric_set.measure(samples, rules.alpha)
        guards = [each for each in measurements if each.result.guard]
        apart = list(warnings.no_overlap(samples, ignore_time=ignore_time))
        coverage.check_signals(keys & metric_set.measured, evidence)
        found += [
            *apart,
            *traffic_warnings.canary_silent(samples["turns"], shares, now),
            *(() if apart else traffic_warnings.untested_traffic(samples, guards, now, ignore_time=ignore_time)),
            *coverage.warnings(),
            *first_reports.warnings(keys, mostly_inferred=evidence.mostly_inferred),
            *traffic_warnings.sample_ratio(samples["sessions"], shares),
            *warnings.unpriced_model(unpriced_models or UnpricedModels(), unpriced_share),
        ]
        judged = finish_segments()
    found += segment_harms(judged, {each.metric.key for each in guards if each.harm.proves_harm})
    declared = next(each.result for each in measurements if each.metric.key == "declared_completion")
    basis = evidence.basis(declared, first_reports.ignored_signs)
    verdict, reason = decide(
        guards,
        metric_set.unmeasured_guards,
        found,
        span=samples["turns"].canary_span,
        shortfall=evidence.shortfall(keys),
        basis=basis.description if basis and "completion" in keys else "",
        overdue=isinstance(rules.deadline, datetime) and now >= rules.deadline,
    )
    segments = [segment for segment, _ in judged]
    return Findings(verdict, reason, measurements, found, segments, basis, evidence.is_lacking(keys))


def _fitted_guards(sessions: Sample, metric_set: MetricSet, evidence: CompletionEvidence) -> dict[str, Guard]:
    """Return the guards with margins that are not diluted by the sessions that could show nothing."""
    guards, measured = dict(metric_set.guards), metric_set.measured
    if "tool_error" in guards and "tool_error" in measured and not guards["tool_error"].holds_promotion:
        calling = max(share or 0 for share in plain_values(sessions.rows, sessions.flags("steps")))
        guards["tool_error"] = narrowed(guards["tool_error"], calling)
    judged = plain_values(sessions.rows, sessions.known(measured[JUDGE_KEY].value))[0] if JUDGE_KEY in measured else 0
    return evidence.adjust(guards, measured, judged_share=judged or 0)
