"""The report on two versions of an agent, from what has been settled."""

from datetime import datetime, timedelta

import numpy as np

from canaryloop.analysis.inventory import find_agent, kinds_sent
from canaryloop.analysis.measure import Measurer, unmeasured
from canaryloop.analysis.metrics import METRICS, SCORE_PREFIX, score_metric
from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Arm, Arms, Report, ReportWarning
from canaryloop.analysis.samples import Sample, Selection, read_sample
from canaryloop.analysis.statistics.bounds import Risk
from canaryloop.analysis.statistics.design import BUCKET_SECONDS, Flags
from canaryloop.analysis.verdict import decide
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Store

ALPHA = 0.05

_NO_OVERLAP = ReportWarning(
    code="no_overlap",
    blocks=True,
    message="The versions mostly ran at different times, so drift cannot be told from harm. "
    "Run them side by side, or accept that risk with --before-after.",
)
_BEFORE_AFTER = ReportWarning(
    code="before_after",
    blocks=False,
    message="Time is ignored, so whatever else changed between the versions' runs is counted as the canary's doing.",
)


def compare(
    store: Store, settings: Settings, *, agent: str | None, control: str, canary: str, options: Options, now: datetime
) -> Report:
    """With no `agent`, it is the one that has these versions. Raises NotFoundError for a name that was never seen."""
    if control == canary:
        raise InputError(f"Control and canary are both {control!r}. Name two different versions.")
    maturity = settings.maturity_minutes if options.maturity_minutes is None else options.maturity_minutes
    with store.connection() as connection:
        agent = find_agent(connection, agent, (control, canary))
        kinds = kinds_sent(connection, agent, settings.prices, now)
        metrics = [*METRICS, *(score_metric(kind) for kind in sorted(kinds) if kind.startswith(SCORE_PREFIX))]
        selection = Selection(agent, control, canary, now - timedelta(minutes=maturity))
        samples = {table: read_sample(connection, selection, table, metrics) for table in ("sessions", "turns")}

    tested = {table: _tested_rows(sample, options) for table, sample in samples.items()}
    warnings = [_BEFORE_AFTER] if options.before_after else []
    if any(_mostly_apart(samples[table], tested[table]) for table in samples):
        warnings.append(_NO_OVERLAP)
        tested = {table: np.zeros_like(rows) for table, rows in tested.items()}

    margins = {metric.key: metric.default_margin for metric in metrics if metric.default_margin}
    left_out = [metric.key for metric in metrics if metric.key in margins and not metric.is_measured(kinds)]
    risk = Risk.shared(ALPHA, max(1, len(margins) - len(left_out)))
    measurers = {
        table: Measurer(samples[table], tested[table], risk, ignore_time=options.before_after) for table in samples
    }
    measurements = [
        measurers[metric.table].measure(metric, margins.get(metric.key))
        if metric.is_measured(kinds)
        else unmeasured(metric)
        for metric in metrics
    ]
    buckets = samples["turns"].rows.bucket[tested["turns"]]
    span = timedelta(seconds=BUCKET_SECONDS * (int(np.ptp(buckets)) + 1 if buckets.size else 0))
    decision = decide([each for each in measurements if each.result.guard], left_out, warnings, span)
    return Report(
        agent=agent,
        control=control,
        canary=canary,
        verdict=decision.verdict,
        reason=decision.reason,
        arms=Arms(control=_arm(samples, canary=False), canary=_arm(samples, canary=True)),
        metrics={each.metric.key: each.result for each in measurements},
        warnings=warnings,
    )


def _tested_rows(sample: Sample, options: Options) -> Flags:
    return np.ones_like(sample.rows.canary) if options.before_after else sample.rows.overlap()


def _mostly_apart(sample: Sample, tested: Flags) -> bool:
    canary = sample.rows.canary
    return bool(canary.any() and not canary.all() and tested[canary].mean() < 0.5)


def _arm(samples: dict[str, Sample], *, canary: bool) -> Arm:
    sessions, turns = samples["sessions"], samples["turns"]
    priced = sessions.known("cost_usd")[sessions.rows.canary == canary]
    return Arm(
        users=sessions.rows.users[canary],
        sessions=priced.size,
        turns=int(np.sum(turns.rows.canary == canary)),
        immature_sessions=sessions.immature[canary],
        unknown_cost_share=float(np.mean(~priced)) if priced.size else None,
    )
