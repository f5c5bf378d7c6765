"""The review of text that was redacted, or not stored."""

from canaryloop.language.redaction.placeholders import Placeholders
from tests.analysis.given import signal
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import disliked

queued, queued_store = together.queued, together.queued_store

redact = Placeholders(b"k" * 32, {}).redact

PHONE = "13812345678"


def asking(session, phone):
    return disliked(session, redact(f"查一下{phone}的账户余额"))


@opening_with([*asking("a", PHONE), *asking("b", "+86 138-1234-5678"), *asking("c", "13912345678")])
def test_one_value_is_one_item_however_it_is_spelt(queued):
    items = queued.items()
    assert sorted(item.group_size for item in items) == [1, 2]


def test_a_case_keeps_its_placeholders_and_the_reviewer_is_told(office):
    query = redact(f"SELECT fee FROM bills WHERE phone = '{PHONE}'")
    (item,) = office.send([*asking("a", PHONE), signal("manual_query", "a", "1", text=query)])
    reviewed = office.review(item)
    assert redact(PHONE) in reviewed.case.question
    assert reviewed.case.expected.reference_sql == query
    assert ["placeholders" in note for note in reviewed.notes] == [True]


@opening_with(asking("a", PHONE))
def test_what_a_reviewer_types_is_kept_as_typed(queued):
    (item,) = queued.items()
    question = "查一下13900000000的账户余额"
    reviewed = queued.review(item, question=question, expected={"type": "rubric", "answer": "58 元"})
    assert (reviewed.case.question, reviewed.notes) == (question, [])


@opening_with([*disliked("a", None), *disliked("b", None)])
def test_without_text_each_failure_is_an_item_whose_case_lacks_a_question(queued):
    items = queued.items()
    assert [item.group_size for item in items] == [1, 1]
    assert any("has no question" in note for note in queued.review(items[0]).notes)
