"""Tells whether an open rollout's last evaluation still holds, or whether enough has changed for another.

The tests hold at any looks, so leaving some out cannot make a verdict wrong. It could only make one late.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from canaryloop.analysis.comparison.glance import Glance, glance
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.comparison.report import Report, ReportWarning
from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.comparison.sampling.reading import count_stored
from canaryloop.analysis.comparison.warnings.clock_skew import CLOCK_SLACK
from canaryloop.analysis.rollouts.evaluations import Evaluation
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.sessions.backlog import LONGEST_WAIT
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.store.follow import TableCache, table_sizes

# Prices change with the date, and a score that names no agent is in no agent's fingerprint.
_LONGEST_UNCHANGED = timedelta(hours=1)
# A large rollout is evaluated once this part of a version's sessions has changed,
# or else after a second for so many turns.
_CHANGED_PART = 0.005
_TURNS_A_SECOND = 20_000
_SHORTEST_DEFERRAL_SECONDS, _LONGEST_DEFERRAL_SECONDS = 30, 600

_LOSSES = ("expiries", "damage")
# Settling writes a session's row again, with a new stamp, whenever it writes one of its turns.
_FINGERPRINTS = """
    SELECT agent, arraySort(groupArray(sign)) FROM (
        SELECT agent, ('events', count()) AS sign FROM events WHERE agent IN {agents:Array(String)} GROUP BY agent
        UNION ALL
        SELECT agent, ('sessions', sum(toUInt64(toUnixTimestamp64Micro(settled))))
        FROM sessions WHERE agent IN {agents:Array(String)} GROUP BY agent
        UNION ALL
        SELECT agent, ('seen', uniqExact(version, kind)) FROM seen WHERE agent IN {agents:Array(String)} GROUP BY agent
        UNION ALL
        -- The warning on a mistyped agent names the others.
        SELECT arrayJoin({agents:Array(String)}), ('agents', known)
        FROM (SELECT uniqExactIf(agent, kind = 'turn') AS known FROM seen)
    )
    GROUP BY agent
"""


class Fingerprint(NamedTuple):
    """Values that change whenever an agent's stored traffic does, and whenever data expires or is found damaged."""

    traffic: Hashable
    losses: Hashable


class Fingerprints:
    """Reads the agents' fingerprints. No row is read while no table changes."""

    def __init__(self) -> None:
        self._cache = TableCache()

    def read(self, connection: Connection, agents: Collection[str]) -> dict[str, Fingerprint]:
        sizes, names = table_sizes(connection, "events", "sessions", "seen", *_LOSSES), sorted(agents)
        rows = self._cache.get(sizes, lambda: connection.rows(_FINGERPRINTS, agents=names), key=tuple(names))
        own = {agent: tuple(signs) for agent, signs in rows}
        return {agent: Fingerprint(own.get(agent), tuple(sizes[table] for table in _LOSSES)) for agent in names}


@dataclass
class Basis:
    """What a rollout's last evaluation was made from. `evaluation` is as stored, and `step` is its latest copy's."""

    rollout: Rollout
    calibrated_judge: bool
    fingerprint: Fingerprint
    stamp: datetime
    """The time by ClickHouse's clock before anything was read."""
    evaluation: Evaluation
    step: int
    holds_until: datetime
    """When time alone may change the report."""
    glances_since: datetime | None = None
    """Set for a large rollout, on which a glance comes before each evaluation."""
    last_glance: Glance = field(default_factory=Glance)
    is_behind: bool = False
    """Whether something has changed that the evaluation does not count."""

    def is_for(self, rollout: Rollout, calibrated_judge: bool, now: datetime) -> bool:
        """Return whether the same question is still being asked, and the evaluation was not held by a backlog."""
        deadline, made = rollout.rules.deadline, self.evaluation.time
        return (
            (self.rollout, self.calibrated_judge) == (rollout, calibrated_judge)
            and made <= now
            and not (isinstance(deadline, datetime) and made < deadline <= now)
            and not any(warning.code == "backlog" for warning in self.evaluation.report.warnings)
        )

    def holds(
        self, connection: Connection, settings: Settings, question: Question, fingerprint: Fingerprint, now: datetime
    ) -> bool:
        """Return whether nothing has changed since the evaluation, or too little to evaluate a large rollout again."""
        if fingerprint.losses != self.fingerprint.losses:
            return False
        is_same = fingerprint == self.fingerprint and now < self.holds_until
        self.fingerprint, self.is_behind = fingerprint, self.is_behind or not is_same
        if not self.is_behind:
            return True
        if self.glances_since is None or self._has_waited_enough(now):
            return False
        return is_same or self._is_little_changed(connection, settings, question, self.glances_since, now)

    def repeat(self, now: datetime, round_seconds: float) -> Evaluation:
        """Return the evaluation as the next one to store."""
        report = self.evaluation.report
        if self.is_behind:
            note = ReportWarning.note(
                "deferred",
                f"The numbers are from {self.evaluation.time:%F %T} UTC. The rollout is large, little has changed "
                "since, and its latest traffic shows nothing new.",
            )
            report = report.model_copy(update={"warnings": [*report.warnings, note]})
        return Evaluation(self.step + 1, now, max(round_seconds, self.evaluation.round_seconds), report)

    def _has_waited_enough(self, now: datetime) -> bool:
        arms = self.evaluation.report.arms
        seconds = max(_SHORTEST_DEFERRAL_SECONDS, (arms.control.turns + arms.canary.turns) / _TURNS_A_SECOND)
        return (now - self.evaluation.time).total_seconds() >= min(seconds, _LONGEST_DEFERRAL_SECONDS)

    def _is_little_changed(
        self, connection: Connection, settings: Settings, question: Question, since: datetime, now: datetime
    ) -> bool:
        """Return whether few sessions have changed, and a glance at the rows from `since` on shows nothing new."""
        report = self.evaluation.report
        changes = zip(self._count_changed(connection, now), (report.arms.control, report.arms.canary), strict=True)
        if any(changed > _CHANGED_PART * arm.sessions for changed, arm in changes):
            return False
        if self.rollout.rollback:
            return True
        found, former = glance(connection, settings, question, since, now), self.last_glance
        self.last_glance = found
        # The whole needs more evidence of a harm than a glance does, so it is tested for as long as the harm shows.
        unreported = found.blocks - {warning.code for warning in report.warnings}
        return not found.harmed and "segment_harm" not in unreported and found.blocks == former.blocks

    def _count_changed(self, connection: Connection, now: datetime) -> Sequence[int]:
        """Return how many of each version's sessions have been written, or have matured, since the evaluation."""
        maturity, whole = maturity_of(self.rollout), rows_of(self.rollout, self.rollout.started_at)
        written = count_stored(
            connection, whole, "sessions", "received > {stamp:DateTime64(6, 'UTC')}", stamp=self.stamp
        )
        matured = rows_of(self.rollout, self.evaluation.time - maturity, now - maturity)
        return list(map(max, written, count_stored(connection, matured, "sessions")))


def holds_until(connection: Connection, rollout: Rollout, report: Report, now: datetime) -> datetime:
    """Return until when a report stays the same with no new data: until a session matures, or a future time comes."""
    maturity, ends = maturity_of(rollout), [now + _LONGEST_UNCHANGED]
    # A lag puts off a session's maturity.
    young, future = rows_of(rollout, now - maturity - LONGEST_WAIT), rows_of(rollout, now)
    if report.arms.control.immature_sessions or report.arms.canary.immature_sessions:
        first = f"SELECT minOrNull(started) {young.rows('sessions', final=False)}"
        ends.append((connection.value(first, **young.parameters) or now - maturity) + maturity)
    if ahead := connection.value(f"SELECT minOrNull(time) {future.rows('turns', final=False)}", **future.parameters):
        ends.append(ahead - CLOCK_SLACK)
    return min([*ends, rollout.started_at] if rollout.started_at > now else ends)


def rows_of(rollout: Rollout, since: datetime, until: datetime | None = None) -> Selection:
    """Return the selection of all rows of a rollout's versions in a span, whatever its filter."""
    return Selection(rollout.agent, rollout.control, rollout.canary, since, since, until)


def maturity_of(rollout: Rollout) -> timedelta:
    return timedelta(minutes=rollout.rules.maturity_minutes or 0)
