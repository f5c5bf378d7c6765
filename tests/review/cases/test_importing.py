"""What an import does to cases that people have worked on."""

import csv
import io
import json

import pytest

from canaryloop.errors import ConflictError, ForbiddenError, InputError
from canaryloop.review.cases.erased import quote_key, without_text
from canaryloop.review.cases.exports import export
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.files import parse_cases
from canaryloop.review.cases.importing.requests import ImportRequest
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import EditRequest, RetireRequest, Selection, Signed
from canaryloop.review.cases.revisions import retire_case, write_case
from canaryloop.store.tombstones import add_tombstones
from tests.analysis.given import NOW, SETTINGS
from tests.review.cases.samples import HOSTILE, case, case_full_of

FIRST = "id,question,expected,scenario\n1,退货几天？,7 天,售后\n2,Who pays?,The seller,returns\n"
SECOND = "id,question,expected,expected_tools\n1,发票怎么开？,在订单页,invoice\n2,Ship abroad?,No,\n3,Open late?,Yes,\n"
# With no hash, the file is as version 0.1.0 or a script wrote it.
EXPORTS = pytest.mark.parametrize(
    ("form", "hashed"), [("csv", True), ("jsonl", True), ("csv", False), ("jsonl", False)]
)


@pytest.fixture
def cases(store):
    return Cases(store, SETTINGS)


def take(cases, content, by="lead", only_agent=None, **options):
    text = content if isinstance(content, str) else json.dumps(content)
    return cases.import_file(text.encode(), "", ImportRequest(by=by, **options), only_agent)


def edit(cases, case_id, by="colleague", **fields):
    cases.edit(case_id, EditRequest(by=by, revision=cases.get(case_id).revision, **fields))


def exported(cases, form, hashed=True):
    stored = cases.select(Selection())
    return export((CaseRecord.from_stored(each) if hashed else each.case for each in stored), form).content.decode()


def with_cells(content, **cells):
    """Return an export in which the first case has these values."""
    if content.startswith("{"):
        first, _, rest = content.partition("\n")
        return f"{json.dumps(json.loads(first) | cells)}\n{rest}"
    rows = list(csv.DictReader(io.StringIO(content.removeprefix("\ufeff"))))
    rows[0] |= {name: json.dumps(value) if isinstance(value, dict) else value for name, value in cells.items()}
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def import_as_released(store, content, agent=None):
    """Replace the cases whole, as version 0.1.0 did."""
    with store.connection() as connection:
        for each in parse_cases(content.encode(), agent):
            write_case(connection, each, by="colleague", note="Imported.", now=NOW)


def whole_set(cases):
    return [each.case for each in cases.select(Selection())]


def keywords(include, exclude=()):
    return {"type": "keywords", "include": include, "exclude": list(exclude)}


@EXPORTS
def test_a_colleagues_edit_and_a_changed_cell_both_stand_however_often_the_file_is_imported(cases, form, hashed):
    cases.take_in([case(scenario="old", tags=["a"], expected=keywords(["x"]))], Signed(by="lead"))
    file = exported(cases, form, hashed)
    edit(cases, "one", scenario="theirs", tags=["a", "b"], expected=keywords(["x"], ["no"]))
    file = with_cells(file, difficulty="hard", source="sheet", tags="a, c", expected=keywords(["x", "y"]))

    first, again = take(cases, file), take(cases, file)

    assert (first.changed, again.changed, again.kept) == (["one"], [], ["one"])
    assert [each.field for each in first.changes[0].not_applied] == ["scenario", "expected.exclude", "tags"]
    assert cases.get("one").case == case(
        scenario="theirs",
        difficulty="hard",
        source="sheet",
        tags=["a", "b", "c"],
        expected=keywords(["x", "y"], ["no"]),
    )


@EXPORTS
@pytest.mark.parametrize("by_import", [False, True])
@pytest.mark.parametrize(("choice", "scenario"), [("keep", "theirs"), ("overwrite", "ours")])
def test_a_field_that_both_changed_is_a_conflict_until_one_is_chosen(cases, form, hashed, by_import, choice, scenario):
    cases.take_in([case(scenario="old")], Signed(by="lead"))
    file = exported(cases, form, hashed)
    if by_import:
        take(cases, with_cells(file, scenario="theirs", cause="tool"), by="colleague")
    else:
        edit(cases, "one", scenario="theirs", cause="tool")
    file = with_cells(file, scenario="ours", difficulty="hard")

    stopped = take(cases, file)

    (conflict,) = stopped.conflicts
    assert [dict(each) for each in conflict.fields] == [{"field": "scenario", "before": "theirs", "after": "ours"}]
    assert ("by colleague" in conflict.reason, stopped.applied, cases.get("one").revision) == (True, False, 2)
    assert take(cases, file, on_conflict=choice).applied
    assert cases.get("one").case == case(scenario=scenario, difficulty="hard", cause="tool")


@EXPORTS
def test_one_person_can_go_on_editing_one_file(cases, form, hashed):
    cases.take_in([case()], Signed(by="first"))
    file = exported(cases, form, hashed)
    for value in "abc":
        assert take(cases, with_cells(file, scenario=value, tags=value)).changed == ["one"]
        assert cases.get("one").case == case(scenario=value, tags=[value])


def test_an_untouched_export_undoes_nothing_that_was_imported_since(cases):
    cases.take_in([case(scenario="old")], Signed(by="lead"))
    file = exported(cases, "csv")
    take(cases, with_cells(file, scenario="", question="Reworded?"))
    assert take(cases, file).kept == ["one"]
    assert cases.get("one").case == case(question="Reworded?")


def test_a_second_sheet_with_the_same_ids_is_a_conflict_and_can_get_ids_of_its_own(cases):
    take(cases, FIRST)
    before = whole_set(cases)
    stopped = take(cases, SECOND)
    assert [(each.case_id, each.kind) for each in stopped.conflicts] == [("1", "id_taken"), ("2", "id_taken")]
    assert whole_set(cases) == before

    added = take(cases, SECOND, new_ids=True).added
    assert [each for each in whole_set(cases) if each.case_id not in added] == before
    assert [cases.get(each).case.question for each in added] == ["发票怎么开？", "Ship abroad?", "Open late?"]
    again = take(cases, SECOND.replace("在订单页", "找客服"))
    assert (again.changed, again.unchanged) == (added[:1], added[1:])


def test_skipping_the_taken_ids_imports_the_rest(cases):
    take(cases, FIRST)
    result = take(cases, SECOND, on_conflict="keep")
    assert (result.added, result.kept, cases.get("1").revision) == (["3"], ["1", "2"], 1)


def test_each_agent_can_have_the_same_sheet_with_new_ids_and_no_token_takes_anothers_case(cases):
    take(cases, FIRST, agent="a")
    with pytest.raises(InputError, match="belongs to the agent 'a'"):
        take(cases, FIRST, agent="b", on_conflict="overwrite")
    with pytest.raises(ForbiddenError):
        take(cases, FIRST, agent="b", only_agent="b", dry_run=True)
    for agent in "bcbc":
        take(cases, FIRST, agent=agent, only_agent=agent, new_ids=True)
    assert sorted(each.agent for each in whole_set(cases)) == list("aabbcc")


@pytest.mark.parametrize(
    ("content", "changed"),
    [
        ("case_id,question,scenario\none,What of one?,new\n", {"scenario": "new"}),
        ("case_id,scenario\none,new\n", {"scenario": "new"}),
        ("id,unexpected_output_keywords\none,保本、稳赚\n", {"expected": keywords(["x"], ["保本", "稳赚"])}),
        ([{"id": "one", "tags": None, "expected": None}], {"tags": [], "expected": None}),
        ([{"id": "one", "expected_output_keywords": None}], {"expected": keywords([], ["no"])}),
    ],
)
def test_an_absent_field_changes_nothing_and_a_null_clears(cases, content, changed):
    fields = {"scenario": "old", "tags": ["a"], "expected": keywords(["x"], ["no"]), "forbidden_tools": ["refund"]}
    cases.take_in([case(**fields)], Signed(by="first"))
    take(cases, content)
    assert cases.get("one").case == case(**fields | changed)


def test_an_empty_cell_clears_only_in_an_export_and_is_otherwise_reported(cases):
    cases.take_in([case(scenario="old")], Signed(by="lead"))
    (change,) = take(cases, "id,question,scenario,expected\none,What of one?,,\n").changes
    assert (change.action, [each.field for each in change.not_applied]) == ("keep", ["scenario", "expected"])
    take(cases, with_cells(exported(cases, "csv"), scenario=""))
    assert cases.get("one").case == case()


def test_a_new_case_needs_a_question(cases):
    with pytest.raises(InputError, match=r"'typo' cannot be imported.*needs the field 'question'"):
        take(cases, "id,scenario\ntypo,new\n")


@pytest.mark.parametrize("how", ["released", "chosen"])
@pytest.mark.parametrize("earlier", ["sheet", "export"])
def test_the_earlier_file_repairs_an_overwrite_and_keeps_the_edits_around_it(cases, store, how, earlier):
    take(cases, FIRST)
    edit(cases, "2", must_pass=True)
    file, (one, two) = FIRST if earlier == "sheet" else exported(cases, "csv"), whole_set(cases)
    if how == "released":
        import_as_released(store, SECOND)
    else:
        take(cases, SECOND, by="colleague", on_conflict="overwrite")
    edit(cases, "1", scenario="by hand")

    assert [each.action for each in take(cases, file).changes] == ["repair", "repair"]

    assert take(cases, file).changed == []
    assert whole_set(cases)[:2] == [one.model_copy(update={"scenario": "by hand"}), two]
    assert len(take(cases, SECOND).conflicts) == len(take(cases, SECOND, new_ids=True).added) == 2


def test_a_repair_does_not_displace_a_case_that_someone_has_worked_on(cases, store):
    take(cases, FIRST)
    import_as_released(store, SECOND)
    edit(cases, "1", expected=keywords(["订单"]))
    worked_on = cases.get("1").case
    assert [each.case_id for each in take(cases, FIRST).conflicts] == ["1"]
    result = take(cases, FIRST, new_ids=True)
    assert (cases.get("1").case, result.changed) == (worked_on, ["2"])
    assert cases.get(*result.added).case.question == "退货几天？"


def test_the_earlier_file_gives_back_dropped_expectations_but_not_over_a_later_edit(cases, store):
    take(cases, FIRST)
    one, _ = whole_set(cases)
    import_as_released(store, "case_id,question,scenario\n1,退货几天？,other\n2,Who pays?,returns\n")
    edit(cases, "2", expected={"type": "refusal"})
    result = take(cases, FIRST)
    assert (cases.get("1").case, result.changes[0].action) == (one, "repair")
    assert (result.kept, cases.get("2").case.expected.type) == (["2"], "refusal")
    edit(cases, "1", expected=None)
    assert take(cases, FIRST).changed == []


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_retired_cases_stay_retired_in_a_service_that_never_had_them_and_are_not_run(cases, form):
    reasons = [text.strip() for text in (*HOSTILE, "no", "N/A")]
    records = [CaseRecord(case_full_of(text, f"{n:02}"), retired_reason=text) for n, text in enumerate(reasons)]
    content, notes = export([*records, case("active")], form).content, []
    take(cases, content.decode())
    assert [each.note for each in cases.select(Selection(status="retired"))] == reasons
    assert len(take(cases, content.decode()).unchanged) == len(reasons) + 1
    assert (parse_cases(content, note=notes.append), notes) == ([case("active")], ["Left out 25 retired cases."])


def test_a_file_retires_a_case_once_and_never_restores_one(cases):
    cases.take_in([case()], Signed(by="lead"))
    active = exported(cases, "csv")
    retired = with_cells(active, retired="yes", retired_reason="Old.")
    assert (take(cases, retired).retired, take(cases, active).kept) == (["one"], ["one"])
    cases.restore("one", Signed(by="colleague"))
    assert (take(cases, retired).kept, cases.get("one").status) == (["one"], "active")


def test_a_second_export_from_another_service_brings_its_changes(cases):
    for state in (case(must_pass=True), case(scenario="new")):
        take(cases, export([CaseRecord.for_export(state)], "jsonl").content.decode())
        assert cases.get("one").case == state


@pytest.mark.parametrize("agents", [(None, "shop"), ("shop", None)])
@pytest.mark.parametrize("released", [False, True])
def test_a_file_imported_with_no_agent_and_with_one_makes_no_duplicates(cases, store, agents, released):
    file = "question,expected\n退货几天？,7 天\n"
    if released:
        import_as_released(store, file, agents[0])
    else:
        take(cases, file, agent=agents[0])
    for agent in (agents[1], *agents):
        take(cases, file, agent=agent)
        assert [each.agent for each in whole_set(cases)] == ["shop"]
    assert len(take(cases, file, agent="bank").added) == 1


def test_a_record_that_could_be_of_two_agents_is_refused(cases):
    for agent in "ab":
        take(cases, "question\nWhy?\n", agent=agent)
    with pytest.raises(InputError, match="Name its agent"):
        take(cases, "question\nWhy?\n")


@pytest.mark.parametrize("options", [{}, {"new_ids": True}, {"on_conflict": "overwrite"}, {"agent": "shop"}])
def test_no_choice_brings_erased_text_back(cases, store, options):
    (secret,) = parse_cases(b"question\nMy secret?\n")
    with store.connection() as connection:
        write_case(connection, without_text(secret), by="lead", note="", now=NOW)
        retire_case(connection, secret.case_id, by="erasure", reason="Erased.", now=NOW)
        add_tombstones(connection, [quote_key(secret.case_id, secret.question)])
    for record in ({"question": secret.question}, {"id": secret.case_id, "question": "My secret, reworded?"}):
        take(cases, [record], **options)
    assert "secret" not in exported(cases, "jsonl")


def test_a_dry_run_changes_nothing_and_its_plan_holds_only_while_the_outcome_does(cases):
    take(cases, FIRST)
    file = "id,question,difficulty\n1,退货几天？,hard\n9,New?,easy\n"
    preview = take(cases, file, dry_run=True)
    assert [[(each.field, each.before, each.after) for each in change.fields] for change in preview.changes] == [
        [("difficulty", None, "hard")],
        [("difficulty", None, "easy"), ("question", None, "New?")],
    ]
    edit(cases, "1", tags=["meanwhile"])
    with pytest.raises(ConflictError, match="preview"):
        take(cases, file, plan=preview.plan)
    assert len(whole_set(cases)) == 2
    preview = take(cases, file, dry_run=True)
    cases.retire("2", RetireRequest(by="colleague", reason="It is not in the file."))
    assert take(cases, file, plan=preview.plan).added == ["9"]
