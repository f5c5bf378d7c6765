"""A run without the wordings that were erased from its cases, or what was said to them. Its results stay."""

from canaryloop.regression.runs.models import Attempt, Run
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.erased import ERASED, erased_quotes
from canaryloop.review.cases.revisions import read_case
from canaryloop.store.database import Connection


def without_erased(connection: Connection, run: Run) -> Run:
    """For a run that is sent now. A wording that someone has given its case again is the case's own."""
    erased = erased_quotes(connection, {case.case_id: case.wordings for case in run.cases})
    for case_id, texts in erased.items():
        if texts and (stored := read_case(connection, case_id)):
            texts -= {stored.case.question, *stored.case.variations}
    return without_wordings(run, erased)


def without_wordings(run: Run, erased: dict[str, set[str]]) -> Run:
    """`erased` is by case id. With a case's question go all its variations."""
    places = {
        (case.case_id, place)
        for case in run.cases
        for place, text in enumerate(case.wordings)
        if {text, case.wordings[0]} & erased.get(case.case_id, set())
    }
    cases = [
        case.model_copy(
            update={"wordings": [ERASED if (case.case_id, at) in places else t for at, t in enumerate(case.wordings)]}
        )
        for case in run.cases
    ]
    attempts = [_without_text(each) if (each.case_id, each.wording) in places else each for each in run.attempts]
    return run.model_copy(update={"cases": cases, "attempts": attempts})


def _without_text(attempt: Attempt) -> Attempt:
    reply = attempt.reply and Reply(answer=ERASED, cost_usd=attempt.reply.cost_usd)
    checks = [check.model_copy(update={"reason": check.reason and ERASED}) for check in attempt.checks]
    return attempt.model_copy(update={"reply": reply, "checks": checks})
