"""The report on two versions of an agent, from what has been settled. Rollouts and `compare` share this one engine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from canaryloop.analysis import traffic_warnings, warnings
from canaryloop.analysis.backlog import measure_lag
from canaryloop.analysis.filter_warnings import explain_filter
from canaryloop.analysis.inventory import find_agent, kinds_sent, score_keys, unpriced_models
from canaryloop.analysis.left_out import left_out_warnings
from canaryloop.analysis.measure import Yardstick
from canaryloop.analysis.metrics import METRICS, metric_named
from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Report
from canaryloop.analysis.samples import Sample, Samples, Selection, count_arms, read_sample, tally
from canaryloop.analysis.segments import judging, segment_harms
from canaryloop.analysis.slices import Cut, find_cut, find_slices
from canaryloop.analysis.traffic_filter import choose_traffic
from canaryloop.analysis.verdict import decide
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Store

# If a new value to segment by is settled during each reading, the last one gets its segment in the next report.
_MOST_READINGS = 3


@dataclass(frozen=True)
class Question:
    agent: str
    control: str
    canary: str
    options: Options
    shares: traffic_warnings.Shares = ()
    """How the declared share has changed. Without it, the options' share holds throughout."""


def compare(
    store: Store,
    settings: Settings,
    *,
    agent: str | None,
    control: str,
    canary: str,
    options: Options,
    now: datetime,
    stalled_since: datetime | None = None,
) -> Report:
    """With no `agent`, it is the one that has these versions. Raises NotFoundError for a name that was never seen."""
    if control == canary:
        raise InputError(f"Control and canary are both {control!r}. Name two different versions.")
    with store.connection() as connection:
        agent = find_agent(connection, agent, (control, canary))
    return assess(store, settings, Question(agent, control, canary, options), now, stalled_since=stalled_since)


def assess(
    store: Store, settings: Settings, question: Question, now: datetime, *, stalled_since: datetime | None = None
) -> Report:
    """The agent and versions need not have been seen. `stalled_since` is since when events could not be stored."""
    agent, versions, options = question.agent, (question.control, question.canary), question.options
    rules = options.fixed(settings, options.since)
    maturity = timedelta(minutes=rules.maturity_minutes or 0)
    shares = question.shares or ([] if rules.share is None else [(datetime.fromtimestamp(0, UTC), rules.share)])
    with store.connection() as connection:
        lag = measure_lag(connection, agent, now, maturity, stalled_since)
        traffic = choose_traffic(connection, settings, agent, rules.where)
        # A session is mature only once all that came in its window has been settled.
        selection = Selection(agent, *versions, now - lag.waited - maturity, options.since, options.until, traffic)
        kinds = kinds_sent(connection, agent, settings, now, traffic)
        scores, scores_left_out = score_keys(connection, agent, versions, kinds, traffic)
        keys = dict.fromkeys([*(metric.key for metric in METRICS), *scores, *rules.margins])
        metrics = [metric_named(key, rules.directions.get(key)) for key in keys]
        yardstick = Yardstick(metrics, kinds, rules.margins, rules.before_after)
        samples: Samples = {}
        for _ in range(_MOST_READINGS):
            # An outdated reading is freed first, since each may take a gigabyte.
            samples.clear()
            cuts = [find_cut(connection, selection, name) for name in rules.by]
            samples = _read_samples(store, selection, yardstick, cuts)
            if not any(cut.is_outdated(samples["turns"]) for cut in cuts):
                break
        slices, segment_notes = find_slices(connection, selection, cuts, samples["turns"])

    with judging(slices, samples, yardstick, rules.alpha) as finish_segments:
        with store.connection() as connection:
            mixed = list(traffic_warnings.mixed_sessions(connection, selection, samples["sessions"]))
            stopped = list(warnings.outcomes_stopped(connection, selection, samples["sessions"]))
            expired = list(warnings.expired(connection, selection))
            left_out = list(left_out_warnings(connection, settings, selection, samples, now))
            unpriced = unpriced_models(connection, agent, versions, settings.prices, now, traffic)
            excluded, filter_warnings = explain_filter(connection, selection)
        measurements = yardstick.measure(samples, rules.alpha)
        guards = [each for each in measurements if each.result.guard]
        harmed = {each.metric.key for each in guards if each.harm.proves_harm}
        if harmed and warnings.only_canary_declares(samples["sessions"], ignore_time=rules.before_after):
            # Declared completion is lower than inferred, whatever the canary does. `missing_signal` says why it waits.
            guards = [each.unproven() if "outcome" in each.metric.needs else each for each in guards]
        apart = list(warnings.no_overlap(samples, ignore_time=rules.before_after))
        found = [
            *warnings.backlog(lag),
            *expired,
            *filter_warnings,
            *left_out,
            *apart,
            *traffic_warnings.canary_silent(samples["turns"], shares, now),
            *(() if apart else traffic_warnings.control_silent(samples, guards, now)),
            *warnings.missing_signal(samples, ignore_time=rules.before_after),
            *stopped,
            *traffic_warnings.sample_ratio(samples["sessions"], shares),
            *mixed,
        ]
        arms = count_arms(tally(table, sample) for table, sample in samples.items())
        span = samples["turns"].canary_span
        judged = finish_segments()
    found += [
        *segment_harms(judged, harmed),
        *warnings.unpriced_model(unpriced),
        *warnings.many_scores(scores_left_out),
        *segment_notes,
    ]
    verdict, reason = decide(
        guards,
        yardstick.unmeasured_guards,
        found,
        span=span,
        overdue=isinstance(rules.deadline, datetime) and now >= rules.deadline,
    )
    return Report(
        agent=agent,
        control=question.control,
        canary=question.canary,
        verdict=verdict,
        reason=reason,
        alpha=rules.alpha,
        arms=arms,
        metrics={each.metric.key: each.result for each in measurements},
        warnings=found,
        segments=[segment for segment, _ in judged],
        where=rules.where,
        excluded=excluded,
    )


def _read_samples(store: Store, selection: Selection, yardstick: Yardstick, cuts: Sequence[Cut]) -> Samples:
    """Side by side, since each reading ends in a sort on one core."""

    def read(table: str) -> tuple[str, Sample]:
        wanted = yardstick.expressions(table) | warnings.EXPRESSIONS[table] | {cut.sql for cut in cuts}
        with store.connection() as connection:
            return table, read_sample(connection, selection, table, wanted)

    with ThreadPoolExecutor(len(warnings.EXPRESSIONS), "samples") as pool:
        return dict(pool.map(read, warnings.EXPRESSIONS))
