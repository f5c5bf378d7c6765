"""Checks that the agent retrieved the expected evidence."""

from collections.abc import Iterator

from canaryloop.regression.checks.outcomes import fold_text, mentions, pass_or_fail, unreported
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.reasons import quoted
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings.checks import Checks


def check_retrieval(case: Case, reply: Reply, limits: Checks) -> Iterator[Check]:
    if not (wanted := case.expected_evidence):
        return
    if reply.evidence is None:
        yield unreported("retrieval", "recall", "evidence")
        return
    passages = [fold_text(passage) for passage in reply.evidence]
    missing = [each for each in wanted if not any(mentions(passage, fold_text(each)) for passage in passages)]
    recall = (len(wanted) - len(missing)) / len(wanted)
    fault = f"The evidence lacks {quoted(missing)}."
    yield pass_or_fail("retrieval", "recall", fault if recall < limits.min_recall else None, recall)
