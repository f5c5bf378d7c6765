"""The retrieval layer."""

from collections.abc import Iterator

from canaryloop.regression.checks.outcomes import decided, folded, listed, mentions, unreported
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings.checks import Checks


def check_retrieval(case: Case, reply: Reply, limits: Checks) -> Iterator[Check]:
    if not (wanted := case.expected_evidence):
        return
    if reply.evidence is None:
        yield unreported("retrieval", "recall", "evidence")
        return
    passages = [folded(passage) for passage in reply.evidence]
    missing = [each for each in wanted if not any(mentions(passage, folded(each)) for passage in passages)]
    recall = (len(wanted) - len(missing)) / len(wanted)
    fault = f"The evidence lacks {listed(missing)}."
    yield decided("retrieval", "recall", fault if recall < limits.min_recall else None, recall)
