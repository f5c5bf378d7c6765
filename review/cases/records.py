"""Makes a case of a record: one of our own, or one in a shape that teams already keep their tests in."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.lists import read_words
from canaryloop.formats.names import fold, quote
from canaryloop.review.cases.file_records import CONTENT_FIELDS, KEYWORD_PARTS, STATE_FIELDS, CaseRecord, content_hash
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
# One text in these fields is a list, in which commas separate the items too.
WORD_LISTS = frozenset({"tags", "expected_tools", "forbidden_tools", "expected_action", *_KEYWORDS})
_NO_QUESTION = "(The file gives no question.)"
_REMARKS = re.compile(r"(remark|note|comment|memo|description)s?|no\.?|#|备注|说明|注释|序号")


def is_remark(name: str) -> bool:
    """Tell whether a column or key holds what people note beside a case, and so cannot be a misspelt expectation."""
    return len(name) < 20 and bool(_REMARKS.fullmatch(fold(name)))


def case_of(record: object, agent: str | None = None) -> Case:
    """Return the case of a record that is to be run, with `agent` as a default. A retired one is an InputError."""
    read = read_record(record, agent)
    if read.retired_reason is not None:
        raise InputError(f"The case {read.case.case_id!r} is retired. Leave it out, or give the file that holds it.")
    return read.case


def read_record(
    record: object, agent: str | None = None, *, is_row: bool = False, none_clears: bool = True, partial: bool = False
) -> CaseRecord:
    """Return what a record says, with `agent` as a default. An InputError names a wrong field as the record spells it.

    `is_row` says that it comes from a table. With `partial`, a record that has an id needs no question.
    """
    if not isinstance(record, dict):
        raise InputError('A case should be an object, such as {"question": "...", "expected": "..."}.')
    fields = {name: value for name, value in record.items() if value is not None and name not in STATE_FIELDS}
    filled, empty = _our_names(fields), _our_names(record.keys() - fields.keys())
    if "user_input_variations" in fields:
        filled.add("question")
    elif partial and "question" not in filled | empty and any(map(fields.get, ("case_id", "id", "test_id"))):
        fields["question"] = _NO_QUESTION
    case = _make_case(fields, agent)
    if "expected" in filled:
        filled, empty = filled - KEYWORD_PARTS, empty - KEYWORD_PARTS
    given, blank = (filled | empty, set()) if none_clears else (filled, empty - filled)
    based_on = _text_in(record, "based_on")
    if based_on and not is_row:
        # An exported line has no key for a field that is unset, so one that nobody has edited is the whole case.
        given = set(CONTENT_FIELDS) if content_hash(case) == based_on else given
        blank = set(CONTENT_FIELDS) - given
    return CaseRecord(case, frozenset(given), frozenset(blank), based_on, _retired_reason(record))


def _our_names(names: Iterable[str]) -> set[str]:
    ours = {f"expected.{_KEYWORDS[name]}" if name in _KEYWORDS else _RENAMED.get(name, name) for name in names}
    return ours & (CONTENT_FIELDS | KEYWORD_PARTS)


def _text_in(record: dict[str, Any], name: str) -> str | None:
    if not isinstance(text := record.get(name), str | None):
        raise InputError(f"Wrong field {name!r}: it is {quote(text)}, but should be a text.")
    return text or None


def _retired_reason(record: dict[str, Any]) -> str | None:
    reason = _text_in(record, "retired_reason")
    retired = record.get("retired", bool(reason))
    if retired not in (None, True, False):
        raise InputError(
            f"Wrong field 'retired': it is {quote(retired)}, but should be true or false. "
            "The reason goes in 'retired_reason'."
        )
    return reason or "Retired in an imported file." if retired else None


def _make_case(given: dict[str, Any], agent: str | None) -> Case:
    fields = {name: _words(value) if name in WORD_LISTS else value for name, value in given.items()}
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
    if isinstance(given, dict):
        return given
    return {"type": "rubric", "answer": given}


def _words(given: object) -> object:
    return read_words(given) if isinstance(given, str) else given


def with_id(fields: dict[str, Any]) -> Case:
    """Return a case. A missing id is made from what the agent is given, so that the same question gets the same id."""
    if fields.get("case_id") not in (None, ""):
        return make_case(fields)
    case = make_case(fields | {"case_id": "unnamed"})
    return case.model_copy(update={"case_id": derived_ids(case, [case.agent])[0]})


def derived_ids(case: Case, agents: Iterable[str | None]) -> list[str]:
    """Return the id that a record of this case would get under each of the agents, if it had none."""
    asked = [case.question.strip(), case.user_role, case.asked_at and case.asked_at.isoformat()]
    rest = json.dumps([*asked, [[each.role, each.content] for each in case.history]]).removeprefix("[").encode()
    return [f"{prefix}-{hashlib.sha256(start + rest).hexdigest()[:10]}" for prefix, start in map(_id_parts, agents)]


@lru_cache(4096)
def _id_parts(agent: str | None) -> tuple[str, bytes]:
    """Return an agent's prefix of an id, and the start of the JSON list that is hashed for the rest of the id."""
    return id_prefix(agent or ""), f"[{json.dumps(agent)}, ".encode()


def id_prefix(agent: str) -> str:
    return re.sub(r"\W+", "-", agent).strip("-")[:40] or "case"
