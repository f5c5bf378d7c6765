"""Removes from a run the wordings that were erased from its cases, and the replies to them. Results stay."""

from canaryloop.regression.runs.models import Attempt, Run
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.erased import ERASED, erased_quotes
from canaryloop.review.cases.revisions import read_case
from canaryloop.store.database import Connection


def without_erased(connection: Connection, run: Run) -> Run:
    """Return an incoming run without erased wordings, except any that someone has since put back into the case."""
    erased = erased_quotes(connection, {case.case_id: case.wordings for case in run.cases})
    for case_id, texts in erased.items():
        if texts and (stored := read_case(connection, case_id)):
            texts -= {stored.case.question, *stored.case.variations}
    return without_wordings(run, erased)


def without_wordings(run: Run, erased: dict[str, set[str]]) -> Run:
    """Return the run without the wordings in `erased`, by case id. An erased question takes its variations along."""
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
    attempts = {
        name: [_without_text(each) if (each.case_id, each.wording) in places else each for each in getattr(run, name)]
        for name in ("attempts", "confirmations")
    }
    return run.model_copy(update={"cases": cases, **attempts})


def _without_text(attempt: Attempt) -> Attempt:
    reply = attempt.reply and Reply(answer=ERASED, cost_usd=attempt.reply.cost_usd)
    checks = [check.model_copy(update={"reason": check.reason and ERASED}) for check in attempt.checks]
    return attempt.model_copy(update={"reply": reply, "checks": checks})
