"""Stores and reads the evaluations of rollouts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.store.database import Connection

# An evaluation that found a rollback is stored before the action that keeps it, and counts only once that is there.
_IN_EFFECT = "rollout = {rollout:String} AND (verdict != 'rollback' OR time >= {kept:Nullable(DateTime64(6, 'UTC'))})"


@dataclass(frozen=True)
class Evaluation:
    """One evaluation of a rollout. Staleness and manual decisions are applied to `report` only when it is read."""

    step: int
    time: datetime
    round_seconds: float
    report: Report


def store_evaluations(connection: Connection, evaluations: Mapping[str, Evaluation]) -> None:
    """Store an evaluation of each of some rollouts, by their ids, in one insert."""
    each = evaluations.values()
    columns = {
        "rollout": list(evaluations),
        "step": [evaluation.step for evaluation in each],
        "time": [evaluation.time for evaluation in each],
        "round_seconds": [evaluation.round_seconds for evaluation in each],
        "verdict": [evaluation.report.verdict for evaluation in each],
        "report": [evaluation.report.model_dump_json() for evaluation in each],
    }
    connection.insert("rollout_evaluations", columns)


def last_steps(connection: Connection, ids: Collection[str]) -> dict[str, int]:
    """Return the step of each of these rollouts' last stored evaluation, by id."""
    sql = "SELECT rollout, max(step) FROM rollout_evaluations WHERE rollout IN {ids:Array(String)} GROUP BY rollout"
    return {rollout: int(step) for rollout, step in connection.rows(sql, ids=list(ids))}


def last_evaluation(connection: Connection, rollout: Rollout) -> Evaluation | None:
    rows = connection.rows(
        f"""
        SELECT step, time, round_seconds, report
        FROM rollout_evaluations
        WHERE {_IN_EFFECT}
        ORDER BY rollout DESC, step DESC, time DESC
        LIMIT 1
        """,
        **_parameters(rollout),
    )
    return _evaluation(*rows[0]) if rows else None


def report_at(connection: Connection, rollout_id: str, time: datetime) -> Report | None:
    """Return the report of the last evaluation up to that time, if one is stored."""
    rows = connection.rows(
        """
        SELECT report
        FROM rollout_evaluations
        WHERE rollout = {rollout:String} AND time <= {time:DateTime64(6, 'UTC')}
        ORDER BY rollout DESC, step DESC, time DESC
        LIMIT 1
        """,
        rollout=rollout_id,
        time=time,
    )
    return Report.model_validate_json(rows[0][0]) if rows else None


def count_evaluations(connection: Connection, rollout: Rollout) -> int:
    return int(connection.value(f"SELECT count() FROM rollout_evaluations WHERE {_IN_EFFECT}", **_parameters(rollout)))


def thinned_evaluations(connection: Connection, rollout: Rollout, limit: int) -> list[Evaluation]:
    """Return up to `limit` evenly spaced evaluations, and also every evaluation that changed the verdict."""
    rows = connection.rows(
        f"""
        SELECT step, time, round_seconds, report
        FROM rollout_evaluations
        WHERE {_IN_EFFECT} AND (step, time) IN (
            SELECT step, time
            FROM (
                SELECT
                    step,
                    time,
                    toString(verdict) != lagInFrame(toString(verdict)) OVER (ORDER BY step, time) AS changed,
                    toInt64(min(step) OVER ()) AS first,
                    -- By step, since the stored ones are further apart where they have been thinned.
                    toInt64(step) - first AS position,
                    toInt64(lagInFrame(step, 1, step) OVER (ORDER BY step, time)) - first AS before,
                    greatest(toInt64(max(step) OVER ()) - first, 1) AS last,
                    -- Evaluators that overlap share a step.
                    count() OVER () <= {{gaps:Int64}} + 1 AS all_fit
                FROM rollout_evaluations
                WHERE {_IN_EFFECT}
            )
            WHERE changed OR all_fit OR intDiv(position * {{gaps:Int64}}, last) != intDiv(before * {{gaps:Int64}}, last)
        )
        ORDER BY step, time
        """,
        gaps=limit - 1,
        **_parameters(rollout),
    )
    return [_evaluation(*row) for row in rows]


def _parameters(rollout: Rollout) -> dict[str, object]:
    return {"rollout": rollout.id, "kept": rollout.rollback.at if rollout.rollback else None}


def _evaluation(step: int, time: datetime, round_seconds: float, report: str) -> Evaluation:
    return Evaluation(step, time, round_seconds, Report.model_validate_json(report))
