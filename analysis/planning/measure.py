"""Measures an agent's recent traffic for a plan: its rates and spreads, and how often users come back."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy.special import ndtr, ndtri

from canaryloop.analysis.comparison.coverage import Coverage
from canaryloop.analysis.comparison.guards import choose_guards
from canaryloop.analysis.comparison.samples import TIME_COLUMNS, Sample, Selection, read_sample
from canaryloop.analysis.comparison.warnings.filters import describe_no_match
from canaryloop.analysis.metrics.definitions import METRICS, Metric
from canaryloop.analysis.planning.evidence import EVIDENCE_COLUMNS, measure_evidence
from canaryloop.analysis.planning.paths import Baseline
from canaryloop.analysis.planning.plan import Measured, PlanError
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.planning.sentences import duration, percent
from canaryloop.analysis.planning.traffic import ACTIVITY_SPREADS, Traffic, session_counts
from canaryloop.analysis.sessions.inventory import find_agent, kinds_sent, listed, versions_by_agent
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.analysis.statistics.arrays import Floats, Indexes
from canaryloop.analysis.statistics.design import USER_CORRELATION, user_weights
from canaryloop.analysis.statistics.rows import Rows
from canaryloop.errors import InputError, NotFoundError
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store

RECENT = timedelta(days=14)
FEWEST_SESSIONS = 50
# Beyond this, a fixed part of the users stands for all.
MOST_SESSIONS = 200_000
_DAY = 86400
_FULL_SESSIONS = [each.full_rows for each in METRICS if each.table == "sessions"]
# The caps on one user's sessions that the tests that promote go through as a rollout grows.
_CAPS = np.geomspace(min(_FULL_SESSIONS), max(_FULL_SESSIONS), 8)


def measure_agent(
    store: Store, settings: Settings, request: PlanRequest, now: datetime, *, calibrated_judge: bool = False
) -> Measured:
    """Measure the span that was asked for, or else the 14 days up to the agent's last mature session."""
    minutes = settings.maturity_minutes if request.maturity_minutes is None else request.maturity_minutes
    until = min(now - timedelta(minutes=minutes), request.until or now)
    with store.connection() as connection:
        agent = _find(connection, request)
        chosen = choose_traffic(connection, settings, agent, request.where)
        kinds = kinds_sent(connection, agent, settings, now, chosen)
        guards = choose_guards(request, calibrated_judge=calibrated_judge)
        metrics = [each for key in (*guards, *request.lifts) if (each := request.metric(key)).is_measured(kinds)]
        whole_span = Selection(agent, "", "", until, request.since, until, chosen)
        count, last = _count(connection, whole_span)
        if not count and (no_match := describe_no_match(connection, whole_span)):
            raise InputError(no_match)
        selection = Selection(agent, request.control or "", "", until, request.since or last - RECENT, until, chosen)
        one_in = max(1, -(-_count(connection, selection)[0] // MOST_SESSIONS))
        samples = {table: _read(connection, selection, table, metrics, one_in) for table in TIME_COLUMNS}

    sessions = samples["sessions"]
    if sessions.seconds.size < FEWEST_SESSIONS or not np.ptp(sessions.seconds):
        raise InputError(
            f"The agent {agent!r} has {sessions.seconds.size} mature sessions in the span, and measuring takes "
            f"{FEWEST_SESSIONS}, at different times. Widen the span, or leave the agent out and give its rates."
        )
    if not sessions.rows.sizes[0]:
        raise PlanError(
            "control", "names a version with no mature session in the span. Name another, or widen the span."
        )
    traffic = measure_traffic(
        sessions.rows.user, sessions.seconds.astype(np.intp), samples["turns"].seconds.size, one_in
    )
    baselines = {each.key: found for each in metrics if (found := _baseline(each, samples[each.table]))}
    days = float(np.ptp(sessions.seconds)) / _DAY
    notes = []
    if chosen.where:
        notes.append(f"Only the traffic where {describe_where(chosen.where)} is measured.")
    if chosen.excluded:
        notes.append(f"Test traffic from {listed(list(chosen.excluded))} is left out.")
    if days < 6:
        notes.append(
            f"The events span only {duration(days)}, so nights, weekends and returning users may be misjudged."
        )
    if sessions.rows.user[-1] + 1 == sessions.seconds.size:
        notes.append(
            "No user has a second session. If users do come back, send `user_id`, or this plan is too hopeful."
        )
    if "cost" in guards and (unpriced := Coverage(samples, ignore_time=False).check_costs()):
        notes.append(
            f"Up to {percent(unpriced)} of a version's sessions have tokens and no price. A promotion waits until "
            "they have one, which this plan takes for granted."
        )
    return Measured(agent, days, traffic, baselines, notes, measure_evidence(sessions, kinds), calibrated_judge)


def measure_traffic(user: Indexes, seconds: Indexes, turns: int, one_in: int = 1) -> Traffic:
    """Fit the traffic model to sessions that are sorted by user and then by time. Users are numbered from zero."""
    span = float(np.ptp(seconds))
    # A session brings a new user to the windows that open after that user's previous one. Time is joined into a ring,
    # so that every length of window is averaged over every start.
    counts = np.bincount(user)
    lasts = np.cumsum(counts) - 1
    firsts = lasts - counts + 1
    gaps = np.diff(seconds, prepend=0).astype(float)
    gaps[firsts] = span - (seconds[lasts] - seconds[firsts])
    reach = tuple(
        (window / _DAY, one_in * float(np.minimum(gaps, window).sum()) / span)
        for window in (span / 2**halvings for halvings in range(24, -1, -1))
    )
    # The spread of activity at which the model leaves the tests as few users in effect.
    observed = _effective_users(counts, np.full(counts.size, 1 / counts.size))
    modelled = (session_counts(np.array([counts.mean()]), spread) for spread in ACTIVITY_SPREADS)
    misses = [np.sum(np.log(_effective_users(*each) / observed) ** 2) for each in modelled]
    return Traffic(
        one_in * user.size * _DAY / span, max(turns / user.size, 1), float(ACTIVITY_SPREADS[np.argmin(misses)]), reach
    )


def _effective_users(sessions: Floats | Indexes, shares: Floats) -> Floats:
    """Return the effective share of users under each of `_CAPS`, where these shares of users have so many sessions."""
    capped = np.minimum(sessions.ravel(), _CAPS[:, None])
    effective: Floats = (capped @ shares.ravel()) ** 2 / (capped**2 @ shares.ravel())
    return effective


def measure_baseline(metric: Metric, rows: Rows, values: Floats, coverage: float = 1.0) -> Baseline:
    """Return a metric's level, spread and correlation, with users weighted as the verdict weights them."""
    weight = user_weights(rows, metric.correlation).of_rows()
    if metric.quantile:
        # Only the slope near the quantile matters, so the lognormal is fitted there.
        near = ndtr(ndtri(metric.quantile) + np.array([-0.4, 0, 0.4]))
        low, level, high = np.quantile(values, near, weights=weight, method="inverted_cdf")
        spread = float((max(high, 1) / max(low, 1)) ** (ndtri(0.95) / 0.8))
        values = (values > level).astype(float)
    residuals = values - np.average(values, weights=weight)
    variance = float(np.average(residuals**2, weights=weight))
    if not metric.quantile:
        level = np.average(values, weights=weight)
        spread = variance**0.5 / (level if metric.relative_margin and level else 1)

    def over_pairs(terms: Floats) -> float:
        """Return the sum of the products of every two different rows of one user."""
        return float(np.sum(np.bincount(rows.user, terms) ** 2) - np.sum(terms**2))

    scale = over_pairs(weight) * variance
    correlation = over_pairs(weight * residuals) / scale if scale > 0 else USER_CORRELATION
    return Baseline(metric, float(level), float(spread), float(np.clip(correlation, 0, 1)), coverage)


def _baseline(metric: Metric, sample: Sample) -> Baseline | None:
    chosen = ~sample.rows.canary
    known = sample.known(metric.value) & chosen
    values = sample.values(metric.value)[known]
    if not values.size:
        return None
    if metric.per:
        # To first order a ratio of totals is a mean of these.
        sizes = sample.values(metric.per)[known]
        if not sizes.any():
            return None
        ratio = values.sum() / sizes.sum()
        values = ratio + (values - ratio * sizes) / sizes.mean()
    return measure_baseline(metric, sample.rows.where(known), values, values.size / int(chosen.sum()))


def _find(connection: Connection, request: PlanRequest) -> str:
    agents = list(versions_by_agent(connection))
    if not agents:
        raise NotFoundError("There are no events yet, so there is no traffic to measure.")
    if request.agent is None and len(agents) > 1:
        raise PlanError("agent", f"is needed, to choose among {listed(agents)}.")
    return find_agent(connection, request.agent, [request.control] if request.control else [])


def _count(connection: Connection, selection: Selection) -> tuple[int, datetime]:
    """Return the number of sessions in the span, and when the last one began."""
    ((count, last),) = connection.rows(
        f"SELECT count(), toUInt32(max(started)) FROM sessions FINAL WHERE {selection.span('sessions')}",
        **selection.parameters,
    )
    return count, datetime.fromtimestamp(last, UTC)


def _read(connection: Connection, selection: Selection, table: str, metrics: Iterable[Metric], one_in: int) -> Sample:
    """Read all versions' rows. Versions whose rates are not wanted are marked as the sample's canary."""
    wanted = {sql for each in metrics if each.table == table for sql in (each.value, each.per) if sql}
    return read_sample(
        connection,
        selection,
        table,
        wanted | ({*EVIDENCE_COLUMNS, "unpriced"} if table == "sessions" else set()),
        on_canary="{control:String} != '' AND version != {control:String}",
        source=f"FROM {table} FINAL WHERE {selection.span(table)} AND unit % {one_in} = 0",
    )
