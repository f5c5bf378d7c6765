"""Finds the changes of verdict that a channel should be notified of."""

from collections.abc import Callable
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.rollouts.effective_verdict import effective_report
from canaryloop.analysis.rollouts.evaluations import last_evaluation
from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.analysis.rollouts.models import Rollout, RolloutReport
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.failure_log import FailureLog
from canaryloop.notifications.messages import hidden_rollback_message, verdict_message
from canaryloop.notifications.outbox import Note, read_states
from canaryloop.settings import Channel
from canaryloop.store.database import Connection
from canaryloop.store.follow import TableCache, table_sizes

# A controller may act on a verdict and close its rollout before we have looked.
_CLOSED_WATCHED_FOR = timedelta(days=1)
_FIRST_DELAY = timedelta(minutes=15)
_MOST_DOUBLINGS = 4

FindCause = Callable[[RolloutReport], Cause | None]
"""Returns a rollout's top cause, or None if it has none at hand. It must not take long."""


class VerdictWatch:
    """Compares each rollout's verdict with the last one that the channel was sent."""

    def __init__(self, rollouts: Rollouts, name: str, channel: Channel, find_cause: FindCause | None = None) -> None:
        self._find_cause, self._failures = find_cause, FailureLog()
        self._rollouts, self._name, self._agents = rollouts, name, channel.agents
        self._started = rollouts.clock()
        self._cache = TableCache()
        self._watched: dict[str, Rollout] = {}
        self._unsent: dict[str, tuple[Verdict, datetime]] = {}
        self.stale_subjects: set[str] = set()
        """The subjects whose numbers are stale. Their pending messages may no longer be true, and are held."""

    def baseline(self, connection: Connection, now: datetime) -> list[Note]:
        """Return silent notes of the verdicts from before this process started. Later changes are news.

        Staleness is ignored, since a channel is added by a restart, after which every verdict is stale.
        """
        notes = []
        for subject, rollout in self._read_watched(connection, now).items():
            changed = max([rollout.created_at, *(each.at for each in (rollout.rollback, rollout.decision) if each)])
            if changed <= self._started:
                report = effective_report(rollout, last_evaluation(connection, rollout), None)
                notes.append(Note(subject, state=report.verdict))
                notes += [Note(each.subject) for each in self._hidden_rollback(connection, subject, report, now)]
        return notes

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        watched, notes, unsent, stale_subjects = dict(self._read_watched(connection, now)), [], {}, set()
        for subject, sent in read_states(connection, self._name, watched).items():
            rollout, previous = watched[subject], sent[-1] if sent else "wait"
            report = self._rollouts.report(rollout.name, rollout.number)
            hidden = self._hidden_rollback(connection, subject, report, now)
            if report.stale and not (report.override or report.rollback_at or report.closed_at):
                stale_subjects.add(subject)
            elif report.verdict != previous:
                verdict, since = self._unsent.get(subject, (report.verdict, now))
                unsent[subject] = (report.verdict, since if verdict == report.verdict else now)
                if now - unsent[subject][1] >= _delay(report, sent):
                    # Advice to promote must not follow the news that it hides a rollback.
                    superseded = hidden or (report.closed_at and report.verdict == "wait")
                    message = None if superseded else verdict_message(report, previous, now, self._cause(report))
                    notes.append(Note(subject, len(sent), report.verdict, message))
            elif rollout.closed_at and not hidden:
                del self._watched[subject]
            notes += hidden
        self._unsent, self.stale_subjects = unsent, stale_subjects
        return notes

    def _cause(self, report: RolloutReport) -> Cause | None:
        """Return the top cause of a rollback. The notification goes out without one if the search fails."""
        if self._find_cause and report.verdict == "rollback":
            with self._failures.attempt("Explaining a rollback for its notification"):
                return self._find_cause(report)
        return None

    def _hidden_rollback(self, connection: Connection, of: str, report: RolloutReport, now: datetime) -> list[Note]:
        """Return a note of harm that a manual decision hides, once for each decision and set of guards."""
        if not report.override or (harmed := hidden_harm(connection, report)) is None:
            return []
        subject = f"{of} hidden {report.override.at.isoformat()} {' '.join(harmed)}"
        if read_states(connection, self._name, [subject])[subject]:
            return []
        return [Note(subject, message=hidden_rollback_message(report, harmed, now))]

    def _read_watched(self, connection: Connection, now: datetime) -> dict[str, Rollout]:
        self._watched = self._cache.get(
            table_sizes(connection, "rollout_actions"),
            lambda: {
                f"verdict {rollout.id}": rollout
                for log in read_logs(connection)
                for rollout in log.rollouts
                if now - (rollout.closed_at or now) < _CLOSED_WATCHED_FOR
                and (not self._agents or rollout.agent in self._agents)
            },
        )
        return self._watched


def _delay(report: RolloutReport, sent: list[str]) -> timedelta:
    """Return for how long a verdict must last before it is sent.

    Advice to move traffic is withdrawn at once. A flapping verdict is delayed only when it returns, which is safe.
    """
    times = sent.count(report.verdict)
    if not times or report.verdict == "rollback" or report.override or report.closed_at:
        return timedelta(0)
    if sent[-1] in ("promote", "rollback"):
        return timedelta(0)
    return _FIRST_DELAY * (1 << min(times - 1, _MOST_DOUBLINGS))
