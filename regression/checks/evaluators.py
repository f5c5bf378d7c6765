"""Scores a reply with the team's own functions."""

import json
import sys

from canaryloop.regression.agents.calls import CallError
from canaryloop.regression.agents.hosted import HostedFunction
from canaryloop.regression.checks.outcomes import not_judged, pass_or_fail
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.reasons import clip
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings.checks import Evaluator


async def evaluate(
    name: str, evaluator: Evaluator, hosted: HostedFunction, case: Case, question: str, reply: Reply
) -> list[Check]:
    """Return the evaluator's check, or none if it returns None. If it fails, the reply is not judged."""
    arguments: list[object] = [case.model_dump(mode="json") | {"question": question}, reply.model_dump(mode="json")]
    try:
        score = json.loads((await hosted.call(arguments, evaluator.seconds)).content)
    except CallError as error:
        return [not_judged("custom", name, f"The evaluator {error}.")]
    if score is None:
        return []
    if not isinstance(score, int | float) or not abs(score) <= sys.float_info.max:
        return [not_judged("custom", name, f"The evaluator gave {clip(repr(score), 100)}, which is no score.")]
    if (minimum := evaluator.minimum) is not None:
        fault = f"The score is {score:g}, and the minimum is {minimum:g}."
        return [pass_or_fail("custom", name, fault if score < minimum else None, score)]
    if isinstance(score, bool):
        return [pass_or_fail("custom", name, None if score else "The evaluator gave False.", score)]
    return [Check(layer="custom", name=name, status=None, score=score)]
