"""Which changes of verdict a channel is told of."""

from datetime import datetime, timedelta

from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.rollouts.actions import count_actions, read_logs
from canaryloop.analysis.rollouts.effective_verdict import standing_report
from canaryloop.analysis.rollouts.evaluations import last_evaluation
from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.analysis.rollouts.models import Rollout, RolloutReport
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.notifications.messages import hidden_rollback_message, verdict_message
from canaryloop.notifications.outbox import Note, read_states
from canaryloop.settings import Channel
from canaryloop.store.database import Connection

# A controller may act on a verdict and close its rollout before we have looked.
_CLOSED_WATCHED_FOR = timedelta(days=1)
_FIRST_HOLD = timedelta(minutes=15)
_MOST_DOUBLINGS = 4


class VerdictWatch:
    def __init__(self, rollouts: Rollouts, name: str, channel: Channel) -> None:
        self._rollouts, self._name, self._agents = rollouts, name, channel.agents
        self._set_up = rollouts.clock()
        self._actions_read = 0
        self._watched: dict[str, Rollout] = {}
        self._untold: dict[str, tuple[Verdict, datetime]] = {}
        self.in_doubt: set[str] = set()
        """Subjects whose numbers are stale. What was to be said of them may no longer be true."""

    def standing(self, connection: Connection, now: datetime) -> list[Note]:
        """Staleness is left aside: a channel is added by a restart, after which every verdict is stale.

        What has happened since that restart is news, though it came before this first look.
        """
        notes = []
        for subject, rollout in self._read_watched(connection, now).items():
            changed = max([rollout.created_at, *(each.at for each in (rollout.rollback, rollout.decision) if each)])
            if changed <= self._set_up:
                report = standing_report(rollout, last_evaluation(connection, rollout), None)
                notes.append(Note(subject, state=report.verdict))
                notes += [Note(each.subject) for each in self._hidden_rollback(connection, subject, report, now)]
        return notes

    def news(self, connection: Connection, now: datetime) -> list[Note]:
        watched, notes, untold, in_doubt = dict(self._read_watched(connection, now)), [], {}, set()
        for subject, told in read_states(connection, self._name, watched).items():
            rollout, previous = watched[subject], told[-1] if told else "wait"
            report = self._rollouts.report(rollout.name, rollout.number)
            hidden = self._hidden_rollback(connection, subject, report, now)
            if report.stale and not (report.override or report.rollback_at or report.closed_at):
                in_doubt.add(subject)
            elif report.verdict != previous:
                verdict, since = self._untold.get(subject, (report.verdict, now))
                untold[subject] = (report.verdict, since if verdict == report.verdict else now)
                if now - untold[subject][1] >= _hold(report, told):
                    # Advice to promote must not follow the news that it hides a rollback.
                    moot = hidden or (report.closed_at and report.verdict == "wait")
                    message = None if moot else verdict_message(report, previous, now)
                    notes.append(Note(subject, len(told), report.verdict, message))
            elif rollout.closed_at and not hidden:
                del self._watched[subject]
            notes += hidden
        self._untold, self.in_doubt = untold, in_doubt
        return notes

    def _hidden_rollback(self, connection: Connection, of: str, report: RolloutReport, now: datetime) -> list[Note]:
        """It changes no verdict, so it is a subject of its own: told once for each decision and set of guards."""
        if not report.override or (harmed := hidden_harm(connection, report)) is None:
            return []
        subject = f"{of} hidden {report.override.at.isoformat()} {' '.join(harmed)}"
        if read_states(connection, self._name, [subject])[subject]:
            return []
        return [Note(subject, message=hidden_rollback_message(report, harmed, now))]

    def _read_watched(self, connection: Connection, now: datetime) -> dict[str, Rollout]:
        if (actions := count_actions(connection)) != self._actions_read:
            self._watched = {
                f"verdict {rollout.id}": rollout
                for log in read_logs(connection)
                for rollout in log.rollouts
                if now - (rollout.closed_at or now) < _CLOSED_WATCHED_FOR
                and (not self._agents or rollout.agent in self._agents)
            }
            self._actions_read = actions
        return self._watched


def _hold(report: RolloutReport, told: list[str]) -> timedelta:
    """For how long a verdict must stand before it is told.

    Advice to move traffic is taken back at once. Flapping is damped on the way back, which it is safe to delay.
    """
    times = told.count(report.verdict)
    if not times or report.verdict == "rollback" or report.override or report.closed_at:
        return timedelta(0)
    if told[-1] in ("promote", "rollback"):
        return timedelta(0)
    return _FIRST_HOLD * (1 << min(times - 1, _MOST_DOUBLINGS))
