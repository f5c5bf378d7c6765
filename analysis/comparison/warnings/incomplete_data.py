"""Warns of data that a report lacks: events that wait or have expired, outcomes that have stopped, unknown prices."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import humanize
import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Sample, Selection
from canaryloop.analysis.prices.lookup import UnpricedModels
from canaryloop.analysis.sessions.backlog import Lag
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.store.damage.records import RECOVERY, read_damage
from canaryloop.store.database import Connection
from canaryloop.store.tables import derived_by

# A lost action may be a rollback or a decision, and a lost row of `damage` may have told of any loss.
_SOURCES_OF_VERDICTS = ("events", "spans", "scales", "expiries", "rollout_actions", "damage")


def backlog(lag: Lag) -> Iterator[ReportWarning]:
    if lag.is_backlog:
        yield ReportWarning.block(
            "backlog",
            f"Events have waited {humanize.naturaldelta(lag.waited)} to be stored or settled, and the verdict does "
            "not move until they are. Check /readyz and the service's log.",
        )


def damaged(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    """Yield a warning while a damaged table is derived again, and one if source data of the span may be lost.

    A part that cannot be read does not tell whose events it held, so a loss concerns every agent.
    """
    damage = read_damage(connection)
    if tables := sorted({each.table for each in damage if each.table in derived_by("assembly", "settling")}):
        yield ReportWarning.block(
            "backlog",
            f"A file of {humanize.natural_list(tables)} was damaged, and the verdict does not move until that has been "
            "derived again. A running service does so by itself, and so does `canaryloop rebuild`.",
        )
    losses = [each for each in damage if each.is_loss and each.table in _SOURCES_OF_VERDICTS]
    if losses := [each for each in losses if selection.since is None or selection.since <= each.written]:
        message = f"Data that this verdict may rest on is lost. {losses[-1].describe()} {RECOVERY}"
        yield ReportWarning.block("data_lost", message)


def expired(connection: Connection, selection: Selection) -> Iterator[ReportWarning]:
    """Yield a warning if sessions in the span have expired.

    The error rates hold for data that only grows. If the span's start moved, each day would be a new chance of an
    error.
    """
    until = connection.value(
        "SELECT maxOrNull(until) FROM expiries WHERE agent = {agent:String} AND version IN {versions:Array(String)}",
        agent=selection.agent,
        versions=[selection.control, selection.canary],
    )
    if until is None or (selection.since and selection.since > until):
        return
    gone = f"Sessions up to {until:%Y-%m-%d %H:%M} UTC have expired, by number_retention_days"
    if selection.since:
        advice = (
            "Count from a later time, which for a rollout means closing it and starting another, or decide by hand."
        )
        yield ReportWarning.block("expired", f"{gone}, so part of what this verdict is to count is missing. {advice}")
    else:
        yield ReportWarning.note("expired", f"{gone}, and are not counted.")


def outcomes_stopped(connection: Connection, selection: Selection, sessions: Sample) -> Iterator[ReportWarning]:
    """Yield a block if outcomes have stopped on both versions. Failures then pass as completed, on any canary."""
    declared, seconds = sessions.known("outcome"), sessions.seconds
    tenth = declared.size // 10
    if tenth < checks.OVERDUE_OUTCOMES:
        return
    lately = _share_of_highest(declared, seconds, tenth)
    if lately >= checks.COLLAPSE:
        return
    usual = max(_share_of_highest(declared, seconds.max() - seconds, tenth), declared.mean())
    if selection.since:
        before = replace(selection, since=selection.since - timedelta(days=7), until=selection.since)
        sql = f"SELECT ifNotFinite(avg(outcome IS NOT NULL), 0) FROM sessions FINAL WHERE {before.span('sessions')}"
        usual = max(usual, connection.value(sql, **before.parameters))
    if usual * tenth >= checks.OVERDUE_OUTCOMES and lately < checks.COLLAPSE * usual:
        yield ReportWarning.block(
            "missing_signal",
            f"Only {lately:.1%} of both versions' latest sessions have a declared outcome, against "
            f"{usual:.1%} before. Check what sends them. If they are only late, lengthen the maturity.",
        )


def _share_of_highest(flags: Flags, keys: NDArray[np.uint32], count: int) -> float:
    """Return the share of flags among the `count` rows with the highest keys. Rows that tie share the last places."""
    edge = np.partition(keys, -count)[-count]
    inside = flags[keys > edge]
    return float(inside.sum() + (count - inside.size) * flags[keys == edge].mean()) / count


def unpriced_model(models: UnpricedModels, blocking_share: float) -> Iterator[ReportWarning]:
    """Yield a warning on unknown costs. `blocking_share` is the share of unpriced sessions, if it holds a promotion."""
    causes = {}
    if models.without_price:
        causes[f"No price is known for {models.without_price}"] = "Add it under [prices] in the settings, and rebuild."
    if blocking_share:
        if models.without_usage:
            causes[f"Calls of {models.without_usage} reported zero or no tokens"] = (
                "Have streams report their usage, as with OpenAI's `include_usage`."
            )
        causes = causes or {
            "Turns have tokens, but no model or no price for it": (
                "Send the model and both counts of tokens, and rebuild if its price is new."
            )
        }
        yield ReportWarning.block(
            "unpriced_model",
            f"{'. '.join(causes)}, so the cost of {blocking_share:.1%} of a version's sessions is unknown. "
            f"{' '.join(causes.values())} Or send `cost_usd`, or leave cost out of the guards.",
        )
    else:
        for cause, advice in causes.items():
            yield ReportWarning.note("unpriced_model", f"{cause}, so those sessions are left out of cost. {advice}")


def many_scores(left_out: int) -> Iterator[ReportWarning]:
    if left_out:
        yield ReportWarning.note(
            "many_scores", f"{left_out:,} rarer scores are not shown. Name a score for what it measures, with no id."
        )
