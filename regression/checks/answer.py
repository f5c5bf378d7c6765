"""Checks the text of an answer: exactly, by keywords or by a regular expression."""

from canaryloop.language.keywords import has_keyword
from canaryloop.regression.agents.calls import CallError
from canaryloop.regression.agents.hosted import HostedFunction
from canaryloop.regression.checks import pattern
from canaryloop.regression.checks.outcomes import pass_or_fail
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.reasons import quoted
from canaryloop.review.cases.models import Exact, Keywords, Regex

_MATCH_SECONDS = 2


def check_exact(expected: Exact, answer: str) -> Check:
    same = answer.strip() == expected.answer.strip()
    return pass_or_fail("result", "exact", None if same else f"The answer is not {quoted([expected.answer])}.")


def check_keywords(expected: Keywords, answer: str) -> Check:
    faults = []
    if missing := [word for word in expected.include if not has_keyword(answer, word)]:
        faults.append(f"The answer lacks {quoted(missing)}.")
    if unwanted := [word for word in expected.exclude if has_keyword(answer, word)]:
        faults.append(f"The answer has {quoted(unwanted)}.")
    return pass_or_fail("result", "keywords", " ".join(faults))


def open_matcher() -> HostedFunction:
    """Return the matcher for `check_regex`, which the caller closes. It starts a process only when first used."""
    return HostedFunction(f"{pattern.__name__}:matches", max_processes=2)


async def check_regex(expected: Regex, answer: str, matcher: HostedFunction) -> Check:
    try:
        found = (await matcher.call([expected.pattern, answer], _MATCH_SECONDS)).content.strip() == b"true"
    except CallError as error:
        return Check(layer="result", name="regex", status="case_fault", reason=f"The pattern {error}.")
    return pass_or_fail(
        "result", "regex", None if found else f"The answer does not match {quoted([expected.pattern])}."
    )
