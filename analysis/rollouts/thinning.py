"""Keeps the stored evaluations of a rollout to a few thousand, however long it stays open."""

from bisect import bisect_right

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.rollouts.history import MOST_POINTS
from canaryloop.store.database import Connection
from canaryloop.store.mutations import mutate

_LATEST_KEPT = 100
# Fewer are not worth rewriting the table for.
_FEWEST_DROPPED = 500

_LONG = "SELECT rollout FROM rollout_evaluations GROUP BY rollout HAVING count() > {points:UInt32}"
_EVALUATIONS = "SELECT step, time, verdict FROM rollout_evaluations WHERE rollout = {id:String} ORDER BY step, time"


def thin_evaluations(connection: Connection) -> None:
    """Delete evaluations until as many remain as a history can show, evenly spaced.

    Those that changed the verdict, and those that someone acted on, are kept too.
    """
    long = {rollout for (rollout,) in connection.rows(_LONG, points=MOST_POINTS)}
    for log in read_logs(connection) if long else ():
        for rollout in (each for each in log.rollouts if each.id in long):
            steps, times, verdicts = zip(*connection.rows(_EVALUATIONS, id=rollout.id), strict=True)
            # The stride only ever doubles, so the evaluations that were kept before stay evenly spaced.
            stride = 2 ** max(0, (steps[-1] // MOST_POINTS).bit_length() - 1)
            kept = {step for step in steps if step % stride == 0 or step > steps[-1] - _LATEST_KEPT}
            kept |= {step for step, now, was in zip(steps, verdicts, (None, *verdicts), strict=False) if now != was}
            kept |= {steps[bisect_right(times, action.at) - 1] for action in log.actions[rollout.number]}
            if len(spare := sorted(set(steps) - kept)) >= _FEWEST_DROPPED:
                condition = "rollout = {id:String} AND step IN {steps:Array(UInt64)}"
                mutate(connection, "rollout_evaluations", "DELETE", condition, id=rollout.id, steps=spare)
