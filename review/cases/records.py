"""Makes a case of a record: one of our own, or one in a shape that teams already keep their tests in."""

import hashlib
import json
import re
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.names import fold
from canaryloop.review.cases.models import Case, make_case

# The names that other test formats give to our fields.
_RENAMED = {
    "id": "case_id",
    "test_id": "case_id",
    "category": "scenario",
    "expected_action": "expected_tools",
    "user_input_variations": "variations",
}
_KEYWORDS = {"expected_output_keywords": "include", "unexpected_output_keywords": "exclude"}
OTHER_FIELDS = (*_RENAMED, *_KEYWORDS)
_REMARKS = re.compile(r"(remark|note|comment|memo|description)s?|no\.?|#|备注|说明|注释|序号")


def is_remark(name: str) -> bool:
    """Tell whether a column or key holds what people note beside a case, and so cannot be a misspelt expectation."""
    return len(name) < 20 and bool(_REMARKS.fullmatch(fold(name)))


def case_of(record: object, agent: str | None = None) -> Case:
    """Return a record's case, with `agent` as a default. An InputError names a wrong field as the record spells it."""
    if not isinstance(record, dict):
        raise InputError('A case should be an object, such as {"question": "...", "expected": "..."}.')
    fields = {name: value for name, value in record.items() if value is not None}
    spelled: dict[str, str] = {}
    for theirs, ours in _RENAMED.items():
        if theirs in fields:
            if ours in fields:
                raise InputError(f"The fields {theirs!r} and {spelled.get(ours, ours)!r} mean the same. Keep one.")
            fields[ours], spelled[ours] = fields.pop(theirs), theirs
    if "variations" in spelled and "question" not in fields:
        wordings = fields.pop("variations")
        first, *rest = wordings if isinstance(wordings, list) and wordings else [wordings]
        fields |= {"question": first, "variations": [each for each in rest if each != first]}
        spelled["question"] = spelled["variations"]
    keywords = {ours: words for theirs, ours in _KEYWORDS.items() if (words := fields.pop(theirs, [])) != []}
    if keywords:
        if "expected" in fields:
            raise InputError("The field 'expected' and the output keywords both say what is expected. Keep one.")
        fields["expected"] = {"type": "keywords", **keywords}
        spelled |= {f"expected.keywords.{ours}": theirs for theirs, ours in _KEYWORDS.items()}
    elif "expected" in fields:
        fields["expected"] = _expectation(fields["expected"])
    try:
        return with_id(fields | {"agent": fields.get("agent") or agent})
    except InputError as error:
        message = str(error)
        for ours, theirs in spelled.items():
            message = message.replace(f"field '{ours}", f"field '{theirs}")
        raise InputError(message) from None


def _expectation(given: object) -> object:
    """Return a full expectation. A plain answer becomes the judge's reference, since no agent repeats it exactly."""
    if isinstance(given, list):
        return {"type": "keywords", "include": given}
    if isinstance(given, str) and not given.strip():
        return None
    return given if isinstance(given, dict) else {"type": "rubric", "answer": given}


def with_id(fields: dict[str, Any]) -> Case:
    """Return a case. A missing id is made from what the agent is given, so that the same question gets the same id."""
    if fields.get("case_id") not in (None, ""):
        return make_case(fields)
    case = make_case(fields | {"case_id": "unnamed"})
    asked = [case.agent, case.question.strip(), case.user_role, case.asked_at and case.asked_at.isoformat()]
    identity = json.dumps([*asked, [[each.role, each.content] for each in case.history]])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    return case.model_copy(update={"case_id": f"{id_prefix(case.agent or '')}-{digest}"})


def id_prefix(agent: str) -> str:
    return re.sub(r"\W+", "-", agent).strip("-")[:40] or "case"
