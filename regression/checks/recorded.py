"""Tries a case on the turn that it was made from, with no agent, judge or database."""

import asyncio
from contextlib import aclosing

from canaryloop.analysis.sessions.conversation import ConversationTurn
from canaryloop.regression.checks.answer import check_exact, check_keywords, check_regex, open_matcher
from canaryloop.regression.checks.outcomes import fold_text
from canaryloop.regression.checks.process import check_process
from canaryloop.regression.checks.retrieval import check_retrieval
from canaryloop.regression.runs.models import Check, Status
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case, Exact, Expected, Keywords, Refusal, Regex, ResultMatch, Rubric
from canaryloop.settings import Settings


def passes_recorded_turn(case: Case, turn: ConversationTurn, settings: Settings) -> bool | None:
    """Tell whether the recorded turn would pass the case, or return None if it takes more than the record to say."""
    if case.expected is None or turn.expired or not settings.keeps_text:
        return None
    if turn.error and not turn.answer:
        return False
    calls = [{"name": call.name, "args": call.args} for call in turn.tools if call.name.strip()]
    reply = Reply.model_validate({"answer": turn.answer, "tools": calls, "evidence": turn.evidence})
    further = [*check_process(case, reply, settings.checks), *check_retrieval(case, reply, settings.checks)]
    statuses = {_result_status(case.expected, turn), *(check.status for check in further)} - {None}
    return False if "failed" in statuses else True if statuses == {"passed"} else None


def _result_status(expected: Expected, turn: ConversationTurn) -> Status | None:
    match expected:
        case Exact():
            return check_exact(expected, turn.answer).status
        case Keywords():
            return check_keywords(expected, turn.answer).status
        case Regex():
            return asyncio.run(_check_regex(expected, turn.answer)).status
        case ResultMatch() if expected.reference_sql.rstrip("; \n").split() == turn.sql.rstrip("; \n").split():
            return "passed"
        case Rubric(answer=str(answer), criteria=[], evidence=[]) if fold_text(answer) == fold_text(turn.answer):
            return "passed"
        case Refusal() if turn.non_answer and turn.answer:
            return "passed"
    return "not_judged"


async def _check_regex(expected: Regex, answer: str) -> Check:
    async with aclosing(open_matcher()) as matcher:
        return await check_regex(expected, answer, matcher)
