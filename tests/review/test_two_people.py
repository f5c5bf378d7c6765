"""Two people edit, import and review one case from what each last saw. No change may be lost without a message."""

import json
import random

import pytest
from starlette.datastructures import ImmutableMultiDict

from canaryloop.errors import NotFoundError
from canaryloop.review.cases.editing import OutdatedError
from canaryloop.review.cases.exports import export
from canaryloop.review.cases.file_records import CaseRecord, content_hash
from canaryloop.review.cases.importing.requests import ImportRequest
from canaryloop.review.cases.models import make_case
from canaryloop.review.cases.repository import Cases
from canaryloop.service.http.pages.cases_form import case_values, read_submission, rebased_values
from canaryloop.service.http.pages.review_form import prefill, read_review, snapshot
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import disliked

queued, queued_store = together.queued, together.queued_store

FIELDS = ("tags", "forbidden_tools", "include", "exclude", "scenario", "difficulty")


def marks_of(case):
    """Each value that a person wrote, with its field."""
    fields = dict(case) | dict(case.expected or {})
    values = ((name, fields.get(name) or []) for name in FIELDS)
    return {
        (name, each) for name, value in values for each in ([value] if isinstance(value, str) else value) if "@" in each
    }


def with_mark(case, field, mark):
    fields = case.model_dump()
    if field in ("include", "exclude"):
        expected = fields["expected"] or {"type": "keywords"}
        return make_case(fields | {"expected": expected | {field: [*expected.get(field, []), mark]}})
    return make_case(fields | {field: [*fields[field], mark] if isinstance(fields[field], list) else mark})


class Person:
    """Each way to change the case starts from what the person last saw, and returns what they were told.

    An import that a conflict stops returns None.
    """

    def __init__(self, name, office, item):
        self.name, self.office, self.item = name, office, item
        self.cases = Cases(office.store, office.settings, lambda: office.now)
        self.look()

    def look(self):
        self.detail = self.office.review_service.detail(self.item.id, reviewer=self.name)
        self.seen = self.file = self.detail.draft
        try:
            self.revision = self.cases.get(self.seen.case_id).revision
        except NotFoundError:
            self.revision = None

    def review(self, changed):
        typed = [*prefill(self.detail, changed).multi_items(), ("drafted", snapshot(self.detail))]
        now = self.office.review_service.detail(self.item.id, reviewer=self.name)
        request = read_review(ImmutableMultiDict([*typed, ("decision", "confirmed")]), now, self.name)
        return " ".join(self.office.review_service.review(self.item.id, request).notes)

    def edit(self, changed):
        values, told = case_values(changed) | {"by": self.name, "shown": str(self.revision)}, ""
        while True:
            try:
                self.cases.submit(changed.case_id, read_submission(values, self.cases.get(changed.case_id).revisions))
                return told
            except OutdatedError as error:
                values = rebased_values(values, error.merged.case, error.latest.revision)
                told += " ".join(each.field for each in error.merged.conflicts)

    def import_export(self, changed, form="csv"):
        content = export([CaseRecord(changed, based_on=content_hash(self.seen))], form).content
        return self._import(changed, content, form)

    def import_lines(self, changed):
        return self.import_export(changed, "jsonl")

    def import_by_hand(self, changed):
        record = {name: value for name, value in changed.record().items() if value != self.seen.record().get(name)}
        return self._import(changed, json.dumps(record | {"case_id": changed.case_id}).encode(), "jsonl")

    def _import(self, changed, content, form):
        result = self.cases.import_file(content, f"cases.{form}", ImportRequest(by=self.name))
        if result.blocked:
            return None
        self.file = changed
        return " ".join(change.field for each in result.changes for change in each.not_applied)


@pytest.mark.parametrize("seed", range(6))
@opening_with(disliked("s"))
def test_no_change_is_lost_without_a_message(queued, seed):
    chance, (item,) = random.Random(seed), queued.items()
    people = [Person(name, queued, item) for name in ("a", "b")]
    standing, steps = set(), []
    for number in range(16):
        person, field = chance.choice(people), chance.choice(FIELDS)
        if chance.random() < 0.4:
            person.look()
        ways = ["review", "edit", "import_export", "import_lines", "import_by_hand"] if person.revision else ["review"]
        way, mark = chance.choice([*ways, "review"]), f"{person.name}@{chr(ord('A') + number)}, too"
        told = getattr(person, way)(with_mark(person.file if "import" in way else person.seen, field, mark))
        steps.append((person.name, person.revision, way, field, told))
        after = marks_of(person.cases.get(person.seen.case_id).case)
        if told is None:
            assert after == standing
            continue
        # A person may knowingly replace a single value: one that they saw, or their own.
        known = marks_of(person.seen) | {each for each in standing if each[1].startswith(person.name)}
        replaced = {each for each in known if each[0] == field and field in ("scenario", "difficulty")}
        for name, _ in (standing - replaced | {(field, mark)}) - after:
            assert name in told or (name in ("include", "exclude") and "expected" in told), "\n".join(map(str, steps))
        standing = after
    assert standing
