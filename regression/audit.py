"""Finds the cases of a set that are broken, duplicated or always failing, or that may require the fault."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from canaryloop.regression.checks.outcomes import fold_text
from canaryloop.regression.runs.models import Run, RunCase
from canaryloop.regression.runs.reasons import quoted
from canaryloop.regression.runs.results import case_results
from canaryloop.review.cases.models import Case, ResultMatch
from canaryloop.settings import Settings

# A new case is expected to fail, so one failed run is no finding.
FEWEST_RUNS = 2


class Finding(BaseModel):
    case_id: str
    kind: Literal["broken_sql", "duplicate", "always_failing", "prefilled_tools", "not_checked"]
    reason: str


class Audit(BaseModel):
    cases: int
    runs: int = Field(description="The runs that have a result for one of the cases.")
    findings: list[Finding]


def audit(cases: Sequence[Case], runs: Iterable[Run], settings: Settings, prefilled: Collection[str] = ()) -> Audit:
    """Return what is wrong with the cases. `prefilled` has the ids of those whose tools nobody chose."""
    revisions = {case.case_id: RunCase.of(case).revision for case in cases}
    by_run = {}
    for run in runs:
        by_run[run.run_id] = {
            case_id: bool(result.passes)
            for case_id, result in case_results(run).items()
            if revisions.get(case_id) == result.case.revision and (result.passes or result.failures)
        }
    results = [passed for passed in by_run.values() if passed]
    findings = [
        *asyncio.run(_check_reference_queries(cases, settings)),
        *_duplicates(cases),
        *_always_failing(cases, results),
        *(_prefilled_tools(case) for case in cases if case.case_id in prefilled),
    ]
    return Audit(cases=len(cases), runs=len(results), findings=findings)


async def _check_reference_queries(cases: Sequence[Case], settings: Settings) -> list[Finding]:
    if not (queried := [(case, case.expected) for case in cases if isinstance(case.expected, ResultMatch)]):
        return []
    from canaryloop.regression.checks.result_match import SqlChecks

    sql, findings = SqlChecks(settings.databases), []
    for case, expected in queried:
        check = await sql.check(case, expected, None)
        if check.status == "case_fault":
            findings.append(Finding(case_id=case.case_id, kind="broken_sql", reason=check.reason))
        elif check.status == "not_judged":
            findings.append(Finding(case_id=case.case_id, kind="not_checked", reason=check.reason))
    return findings


def _duplicates(cases: Sequence[Case]) -> Iterator[Finding]:
    """Find the cases that ask what an earlier case asks, ignoring letter case, spaces and closing punctuation."""
    first: dict[tuple[str, str], Case] = {}
    for case in cases:
        context = case.model_dump(mode="json", include={"agent", "history", "user_role", "asked_at", "recorded_tools"})
        duplicates: dict[str, tuple[Case, str]] = {}
        for wording in (case.question, *case.variations):
            plain = "".join(fold_text(wording).split()).rstrip("?!.。")
            if (other := first.setdefault((json.dumps(context), plain), case)) is not case:
                duplicates.setdefault(other.case_id, (other, wording))
        for other, wording in duplicates.values():
            expects = "the same" if other.expected == case.expected else "something else"
            reason = f"{other.case_id} asks {quoted([wording])} too, and expects {expects}."
            yield Finding(case_id=case.case_id, kind="duplicate", reason=reason)


def _prefilled_tools(case: Case) -> Finding:
    reason = f"It requires {quoted(case.expected_tools)} only because the reviewed turn called that."
    return Finding(case_id=case.case_id, kind="prefilled_tools", reason=reason)


def _always_failing(cases: Sequence[Case], results: list[dict[str, bool]]) -> Iterator[Finding]:
    passed = defaultdict(list)
    for run in results:
        for case_id, ever in run.items():
            passed[case_id].append(ever)
    for case in cases:
        if len(seen := passed[case.case_id]) >= FEWEST_RUNS and not any(seen):
            reason = f"It failed in all {len(seen):,} runs since it last changed."
            yield Finding(case_id=case.case_id, kind="always_failing", reason=reason)
