from canaryloop.review.cases.merging import field_changes, merge
from canaryloop.review.cases.models import make_case


def case(include=("a",), exclude=(), **fields):
    expected = {"type": "keywords", "include": list(include), "exclude": list(exclude)}
    return make_case({"case_id": "one", "question": "Q?", "expected": expected} | fields)


def fields_of(changes):
    return [(each.field, each.before, each.after) for each in changes]


def test_changes_name_the_part_of_an_expectation_unless_its_type_changed():
    assert fields_of(field_changes(case(), case(exclude=["x"], scenario="s"))) == [
        ("scenario", None, "s"),
        ("expected.exclude", [], ["x"]),
    ]
    assert [each.field for each in field_changes(case(), case(expected={"type": "refusal"}))] == ["expected"]


def test_changes_to_different_fields_parts_and_items_are_all_kept():
    merged = merge(
        case(tags=["old", "kept"]),
        case(exclude=["x"], tags=["kept", "mine"], scenario="s"),
        case(include=["b"], tags=["old", "kept", "theirs"], cause="tool"),
    )
    assert merged.conflicts == []
    assert merged.case == case(["b"], ["x"], tags=["kept", "theirs", "mine"], scenario="s", cause="tool")


def test_a_field_that_both_changed_is_a_conflict():
    merged = merge(case(), case(scenario="mine"), case(scenario="theirs", cause="tool"))
    assert fields_of(merged.conflicts) == [("scenario", "theirs", "mine")]
    assert merged.case == case(scenario="mine", cause="tool")


def test_changes_that_contradict_each_other_are_a_conflict():
    merged = merge(case(), case(include=["a", "b"]), case(exclude=["b"], cause="tool"))
    assert [each.field for each in merged.conflicts] == ["expected.include", "expected.exclude"]
    assert merged.case == case(include=["a", "b"], cause="tool")


def test_two_different_corrections_of_one_keyword_are_a_conflict():
    merged = merge(case(["7 天", "退货"]), case(["8 天", "退货"]), case(["9 天", "退货"]))
    assert fields_of(merged.conflicts) == [("expected.include", ["9 天", "退货"], ["8 天", "退货"])]
    assert merged.case == case(["8 天", "退货"])


def test_two_first_expectations_of_one_type_are_merged_by_their_parts():
    draft, exact = case(expected=None), [case(expected={"type": "exact", "answer": each}) for each in "xy"]
    assert merge(draft, case(), case([], ["b"])).case == case(exclude=["b"])
    assert fields_of(merge(draft, *exact).conflicts) == [("expected.answer", "y", "x")]
