"""The result layer, for expectations of the answer's text."""

from canaryloop.regression.checks.outcomes import decided, listed
from canaryloop.regression.runs.calls import CallError, Hosted
from canaryloop.regression.runs.models import Check
from canaryloop.review.cases.models import Exact, Keywords, Regex

_MATCH_SECONDS = 2


def check_exact(expected: Exact, answer: str) -> Check:
    same = answer.strip() == expected.answer.strip()
    return decided("result", "exact", None if same else f"The answer is not {listed([expected.answer])}.")


def check_keywords(expected: Keywords, answer: str) -> Check:
    faults = []
    if missing := [word for word in expected.include if word not in answer]:
        faults.append(f"The answer lacks {listed(missing)}.")
    if unwanted := [word for word in expected.exclude if word in answer]:
        faults.append(f"The answer has {listed(unwanted)}.")
    return decided("result", "keywords", " ".join(faults))


async def check_regex(expected: Regex, answer: str, matcher: Hosted) -> Check:
    try:
        found = (await matcher.call([expected.pattern, answer], _MATCH_SECONDS)).content.strip() == b"true"
    except CallError as error:
        return Check(layer="result", name="regex", status="case_fault", reason=f"The pattern {error}.")
    return decided("result", "regex", None if found else f"The answer does not match {listed([expected.pattern])}.")
