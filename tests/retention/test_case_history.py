"""Neither a return to a revision nor a form that was already open brings erased text back into a case."""

import pytest

from canaryloop.errors import ConflictError
from canaryloop.retention import sweep
from canaryloop.review.cases.editing import OutdatedError, Submission
from canaryloop.review.cases.history import RevertRequest
from canaryloop.review.cases.requests import EditRequest, Selection, Signed
from tests.retention.scene import OWN, USER, WORDING, cases, retention, set_scene, tables_with


def test_erased_text_stays_out_of_a_case(office):
    sweep.sieve_of(office.store).look_again()
    set_scene(office)
    stored = cases(office)
    hers, shared = (
        each.case.case_id for each in sorted(stored.select(Selection()), key=lambda x: x.case.question != OWN)
    )
    stored.edit(shared, EditRequest(by="lead", revision=1, variations=[WORDING]))
    retention(office).erase("user", USER, None, "dpo")

    with pytest.raises(OutdatedError, match="A wording has been erased") as refused:
        stored.submit(shared, Submission(by="lead", revision=2, variations=[WORDING, "Typed."]))
    assert refused.value.merged.case.variations == ["Typed."]
    assert stored.revert(shared, RevertRequest(by="lead", to=1)).case.variations == ["East sales?"]

    with pytest.raises(OutdatedError, match="erased while your form was open"):
        stored.submit(hers, Submission(by="lead", revision=1, action="restore", question=f"{OWN} Really?"))
    stored.restore(hers, Signed(by="lead"))
    with pytest.raises(ConflictError, match="The text of revision 1 was erased"):
        stored.revert(hers, RevertRequest(by="lead", to=1))
    assert tables_with(office.store) == set()
