"""The custom layer: the team's own functions."""

import json
import sys

from canaryloop.regression.checks.outcomes import decided, not_judged
from canaryloop.regression.runs.calls import CallError, Hosted, clip
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings.checks import Evaluator


async def evaluate(
    name: str, evaluator: Evaluator, hosted: Hosted, case: Case, question: str, reply: Reply
) -> list[Check]:
    """No check if the function returns nothing. Its own failure is not the agent's."""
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
        return [decided("custom", name, fault if score < minimum else None, score)]
    if isinstance(score, bool):
        return [decided("custom", name, None if score else "The evaluator gave False.", score)]
    return [Check(layer="custom", name=name, status=None, score=score)]
