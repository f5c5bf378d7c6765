"""Compares two stored runs in the light of the service's case set."""

from canaryloop.regression.diff.compare import compare_runs, retired_in
from canaryloop.regression.diff.models import Diff
from canaryloop.regression.history.repository import load_run
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import Selection
from canaryloop.store.database import Store


def compare_stored(store: Store, cases: Cases, old_id: str, new_id: str) -> Diff:
    """Compare two stored runs. The newer may leave out the cases that are retired now."""
    old, new = load_run(store, old_id), load_run(store, new_id)
    retired = [each.case for each in cases.select(Selection(status=("retired",)))]
    return compare_runs(old, new, retired_in(old, retired))
