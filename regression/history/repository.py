"""Stores and reads runs. A run is on disk, whole, when `save_run` returns."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any
from uuid import uuid4

import msgspec
from pydantic import BaseModel, Field

from canaryloop.errors import ConflictError, InputError, NotFoundError, TooLargeError
from canaryloop.regression.diff.outcomes import Outcome, RunSummary
from canaryloop.regression.history.erased import without_erased
from canaryloop.regression.runs.models import Run, RunPlan
from canaryloop.regression.runs.results import CaseResult, Result, case_results, confirming_attempts, result_of
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store

# Each planned attempt costs time and memory, whether or not it was made.
_MAX_ATTEMPTS = 500_000
# A run may be uploaded many times, each as one `sending`. The view `eval_result` picks one by the same rule.
_CURRENT_UPLOADS = "SELECT argMax(sending, (edition, progress, received, sending)) FROM runs GROUP BY run_id"
_IS_CORRECT: dict[Result, int] = {"passed": 1, "failed": 0, "unstable": 0}


class Saved(BaseModel):
    run: RunSummary = Field(description="The run as the service now has it.")
    changed: bool = Field(description="False if the service had this run already, or a later state of it.")


class PastResult(BaseModel):
    """The result of one case in one run."""

    run_id: str
    version: str | None
    started_at: datetime
    revision: str
    result: Result
    passes: int
    failures: int
    steps: float | None
    cost: float | None


def save_run(store: Store, run: Run) -> Saved:
    """Store a run, or raise ConflictError if its id belongs to another run.

    A resumed run replaces its earlier upload. An upload that arrives late or twice changes nothing.
    """
    if not run.run_id.strip(". ") or len(run.run_id) > 200 or not run.run_id.isprintable():
        raise InputError("A run's id should be 1 to 200 printable characters, and not just dots.")
    if (planned := run.repeats * sum(len(case.wordings) for case in run.cases)) > _MAX_ATTEMPTS:
        raise TooLargeError(f"The run plans {planned:,} attempts, and the limit is {_MAX_ATTEMPTS:,}.")
    with copying(store):
        with store.connection() as connection:
            run = without_erased(connection, run)
        return _save(store, run)


def _save(store: Store, run: Run) -> Saved:
    results = case_results(run)
    summary, body, sending = RunSummary.of(run, results), run.model_dump_json(), uuid4().hex
    progress = _progress(run, results.values())
    edition, digest = 0, sha256(body.encode()).hexdigest()
    with store.connection() as connection:
        if last := _current_upload(connection, run.run_id):
            stored = RunPlan.model_validate_json(last["body"])
            _require_same_run(stored, run)
            # A case that changed loses its attempts, so progress compares only within an edition.
            edition = last["edition"] + (not _revisions(run) <= _revisions(stored))
            sent_before = connection.value(
                "SELECT count() FROM runs WHERE run_id = {run_id:String} AND digest = {digest:String}",
                run_id=run.run_id,
                digest=digest,
            )
            if sent_before or (edition, progress) < (last["edition"], last["progress"]):
                return Saved(run=RunSummary.model_validate_json(last["summary"]), changed=False)
        if results:
            connection.insert_json(
                "run_results", b"\n".join(_result_row(run, sending, case) for case in results.values())
            )
        row = {"run_id": run.run_id, "sending": sending, "edition": edition, "progress": progress, "digest": digest}
        connection.insert_json("runs", msgspec.json.encode(row | {"summary": summary.model_dump_json(), "body": body}))
    return Saved(run=summary, changed=True)


def _progress(run: Run, results: Iterable[CaseResult]) -> int:
    """Return a number that grows as a run goes on. An attempt counts for being made, and again for being judged."""
    # Resuming may drop a confirming call that gave no reply and make none in its place, so such calls do not count.
    confirming = [each for each in confirming_attempts(run) if each.reply]
    attempts = [*(attempt for case in results for attempt in case.planned_attempts), *confirming]
    return sum(1 + (result_of(attempt) in ("passed", "failed")) for attempt in attempts)


def list_runs(store: Store, agent: str | None = None) -> list[RunSummary]:
    """Return the runs, the one that started last first."""
    with store.connection() as connection:
        rows = connection.rows(f"SELECT summary FROM runs WHERE sending IN ({_CURRENT_UPLOADS})")
    runs = (RunSummary.model_validate_json(summary) for (summary,) in rows)
    chosen = (run for run in runs if agent in (None, run.agent))
    return sorted(chosen, key=lambda run: (run.started_at.timestamp(), run.run_id), reverse=True)


def load_run(store: Store, run_id: str) -> Run:
    with store.connection() as connection:
        if last := _current_upload(connection, run_id):
            return Run.model_validate_json(last["body"])
    raise NotFoundError(f"The service has no run {run_id!r}. `canaryloop regress list` names those that it has.")


def agents_of_run(store: Store, run_id: str) -> set[str | None]:
    """Return the agents named by any upload of a run, or none if there is no such run."""
    with store.connection() as connection:
        rows = connection.rows("SELECT summary FROM runs WHERE run_id = {run_id:String}", run_id=run_id)
    return {RunSummary.model_validate_json(summary).agent for (summary,) in rows}


def past_results(store: Store, case_id: str, agent: str | None = None) -> list[PastResult]:
    """Return a case's result in each run, the latest first."""
    with store.connection() as connection:
        records = connection.records(
            f"""
            SELECT {", ".join(PastResult.model_fields)}
            FROM run_results
            WHERE case_id = {{case_id:String}} AND sending IN ({_CURRENT_UPLOADS})
                AND ({{agent:String}} = '' OR agent = {{agent:String}})
            ORDER BY started_at DESC, run_id DESC
            """,
            case_id=case_id,
            agent=agent or "",
        )
    return [PastResult.model_validate(record) for record in records]


def _require_same_run(stored: RunPlan, run: RunPlan) -> None:
    """Raise ConflictError unless these are one run. A run that had no version may gain one when it is resumed."""
    if stored.started_at != run.started_at or len({stored.version, run.version} - {None}) > 1:
        raise ConflictError(
            f"The id {run.run_id!r} belongs to another run, of the version {stored.version!r} and started at "
            f"{stored.started_at.isoformat()}. Nothing was changed."
        )


def _revisions(run: RunPlan) -> set[tuple[str, str]]:
    return {(case.case_id, case.revision) for case in run.cases}


def _current_upload(connection: Connection, run_id: str) -> dict[str, Any] | None:
    found = connection.records(
        """
        SELECT edition, progress, summary, body
        FROM runs
        WHERE run_id = {run_id:String}
        ORDER BY edition DESC, progress DESC, received DESC, sending DESC
        LIMIT 1
        """,
        run_id=run_id,
    )
    return found[0] if found else None


def _result_row(run: Run, sending: str, case: CaseResult) -> bytes:
    return msgspec.json.encode(
        {name: getattr(run, name) for name in ("run_id", "agent", "version", "started_at")}
        | case.case.model_dump(include={"case_id", "revision", "scenario", "difficulty", "tags"})
        | Outcome.of(case).model_dump(include={"result", "passes", "failures", "steps", "cost"})
        | {"sending": sending, "is_correct": _IS_CORRECT.get(case.result)}
    )
