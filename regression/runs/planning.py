"""Plans a new run, or the continuation of an earlier one."""

from collections.abc import Sequence
from uuid import uuid4

from canaryloop.clock import utc_now
from canaryloop.errors import ConflictError
from canaryloop.regression.runs.models import JudgeUsed, Run, RunCase
from canaryloop.regression.runs.results import case_results, confirming_attempts
from canaryloop.review.cases.models import Case


def plan_run(
    cases: Sequence[Case], earlier: Run | None, version: str | None, repeats: int | None, judge: JudgeUsed | None
) -> Run:
    """Return the run to work on. It keeps the earlier attempts of every unchanged case, even one not given now."""
    planned = {case.case_id: RunCase.of(case) for case in cases}
    if earlier is None:
        agents = {case.agent for case in cases if case.agent}
        now = utc_now()
        return Run(
            run_id=f"{now:%Y%m%d-%H%M%S}-{uuid4().hex[:6]}",
            agent=agents.pop() if len(agents) == 1 else None,
            version=version,
            started_at=now,
            repeats=repeats or 1,
            judge=judge,
            cases=list(planned.values()),
        )
    check_resumable(earlier, cases, version, repeats, judge, "Give another --out, or leave out --resume.")
    kept = [
        result
        for case_id, result in case_results(earlier).items()
        if result.attempts and planned.get(case_id, result.case).revision == result.case.revision
    ]
    unchanged = {result.case.case_id for result in kept}
    return earlier.model_copy(
        update={
            "version": earlier.version or version,
            "repeats": repeats or earlier.repeats,
            "judge": judge or earlier.judge,
            "cases": list(({result.case.case_id: result.case for result in kept} | planned).values()),
            "attempts": [attempt for result in kept for attempt in result.attempts],
            "confirmations": [each for each in confirming_attempts(earlier) if each.case_id in unchanged],
            "unconfirmed": [case_id for case_id in earlier.unconfirmed if case_id in unchanged],
        }
    )


def check_resumable(
    earlier: Run, cases: Sequence[Case], version: str | None, repeats: int | None, judge: JudgeUsed | None, remedy: str
) -> None:
    """Raise ConflictError if attempts that are made in this way do not belong in the earlier run."""
    agents = {case.agent for case in cases if case.agent}
    if version and earlier.version and version != earlier.version:
        raise ConflictError(f"The run is of the version {earlier.version!r}, not {version!r}. {remedy}")
    if earlier.agent and agents and earlier.agent not in agents:
        raise ConflictError(f"The run is of the agent {earlier.agent!r}, and these cases are not. {remedy}")
    if repeats and repeats < earlier.repeats:
        raise ConflictError(f"The run has {earlier.repeats} repeats, which cannot be lowered. {remedy}")
    if judge and earlier.judge and (judge.model, judge.rubric) != (earlier.judge.model, earlier.judge.rubric):
        raise ConflictError(f"The run was judged by {earlier.judge.model} on {earlier.judge.rubric}. {remedy}")
