"""The report on two versions of an agent, from what has been settled."""

from datetime import datetime, timedelta

import numpy as np

from canaryloop.analysis.inventory import find_agent, kinds_sent, score_keys, unpriced_models
from canaryloop.analysis.measure import Measurer, unmeasured
from canaryloop.analysis.metrics import METRICS, score_metric
from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Arm, Arms, Report, ReportWarning
from canaryloop.analysis.samples import Sample, Selection, read_sample
from canaryloop.analysis.statistics.bounds import Risk
from canaryloop.analysis.statistics.design import BUCKET_SECONDS
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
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
        scores, more_scores = score_keys(connection, agent, (control, canary), kinds)
        metrics = [*METRICS, *map(score_metric, scores)]
        unpriced = unpriced_models(connection, agent, (control, canary), settings.prices, now)
        selection = Selection(agent, control, canary, now - timedelta(minutes=maturity))
        samples = {table: read_sample(connection, selection, table, metrics) for table in ("sessions", "turns")}

    warnings = []
    if unpriced:
        message = f"No price is known for {unpriced}, so their sessions are left out of cost. Add it under [prices] and rebuild."
        warnings.append(ReportWarning(code="unpriced_model", blocks=False, message=message))
    if more_scores:
        message = (
            f"{more_scores:,} rarer scores are not shown. A score's name should say what is measured, and hold no id."
        )
        warnings.append(ReportWarning(code="many_scores", blocks=False, message=message))
    if options.before_after:
        warnings.append(_BEFORE_AFTER)
    elif any(mostly_apart(sample.rows, side_by_side(sample.rows)) for sample in samples.values()):
        warnings.append(_NO_OVERLAP)

    margins = {metric.key: metric.default_margin for metric in metrics if metric.default_margin}
    left_out = [metric.key for metric in metrics if metric.key in margins and not metric.is_measured(kinds)]
    risk = Risk.shared(ALPHA, max(1, len(margins) - len(left_out)))
    measurers = {table: Measurer(samples[table], risk, ignore_time=options.before_after) for table in samples}
    measurements = [
        measurers[metric.table].measure(metric, margins.get(metric.key))
        if metric.is_measured(kinds)
        else unmeasured(metric)
        for metric in metrics
    ]
    buckets = samples["turns"].rows.bucket[samples["turns"].rows.canary]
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
