import pytest

from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.regression.history.repository import list_runs, load_run, past_results, save_run
from canaryloop.store.database import Connection
from tests.regression.made_runs import NASTY, made_run, nasty_run

CUT_SHORT, NOT_JUDGED, WHOLE = (made_run("a", {"x": "P", "y": last}) for last in "-JF")


def results(store, columns="run_id, case_id, is_correct"):
    with store.connection() as connection:
        return [tuple(row) for row in connection.rows(f"SELECT {columns} FROM eval_result ORDER BY run_id, case_id")]


def test_the_view_is_there_before_any_run(store):
    assert results(store) == []


def test_a_run_comes_back_as_it_was_sent_and_counts_once(store):
    run = nasty_run("a", "P")
    assert [save_run(store, run).changed for _ in range(2)] == [True, False]
    assert load_run(store, "a") == run
    assert results(store) == [("a", NASTY, 1)]


@pytest.mark.parametrize("order", [(CUT_SHORT, NOT_JUDGED, WHOLE), (WHOLE, NOT_JUDGED, CUT_SHORT)])
def test_a_resumed_run_replaces_its_earlier_self_in_any_order(store, order):
    for run in order:
        save_run(store, run)
    assert results(store) == [("a", "x", 1), ("a", "y", 0)]
    assert load_run(store, "a") == WHOLE
    assert [run.finished for run in list_runs(store)] == [True]
    assert [each.result for each in past_results(store, "y")] == ["failed"]


def test_a_run_resumed_on_a_changed_case_stands_though_it_has_fewer_attempts(store):
    unnamed = WHOLE.model_copy(update={"version": None})
    resumed = made_run("a", {"x": "P", "y": {"trials": "-", "revision": "r2"}})
    assert [save_run(store, run).changed for run in (unnamed, resumed, unnamed)] == [True, True, False]
    assert results(store, "version, revision, is_correct") == [("v-a", "r1", 1), ("v-a", "r2", None)]


def test_a_sending_that_breaks_off_changes_nothing(store, monkeypatch):
    save_run(store, CUT_SHORT)
    insert = Connection.insert_json
    with monkeypatch.context() as patch:
        patch.setattr(
            Connection, "insert_json", lambda self, table, rows: insert(self, table.replace("runs", "gone"), rows)
        )
        for run in (WHOLE, made_run("b", {"x": "P"})):
            with pytest.raises(UnavailableError):
                save_run(store, run)
    assert results(store) == [("a", "x", 1), ("a", "y", None)]
    with pytest.raises(NotFoundError):
        load_run(store, "b")
    save_run(store, WHOLE)
    assert results(store) == [("a", "x", 1), ("a", "y", 0)]


def test_unknown_is_null_and_steps_and_cost_are_means(store):
    priced = {"trials": "PF", "reply": {"tools": ["a", "b", "c"], "cost_usd": 0.25}, "difficulty": "hard"}
    save_run(store, made_run("a", {"a": priced, "b": "JJ", "c": "CC", "d": "P-"}))
    unknown = (None, None, None, None)
    assert results(store, "difficulty, is_correct, steps, cost") == [("hard", 0, 3, 0.25), unknown, unknown, unknown]


def test_another_run_cannot_take_an_id(store):
    save_run(store, CUT_SHORT)
    with pytest.raises(ConflictError, match="another run"):
        save_run(store, made_run("a", {"x": "F", "y": "F"}, started_at="2026-09-15T08:00:00Z"))
    with pytest.raises(InputError):
        save_run(store, made_run("..", {}))
    assert load_run(store, "a") == CUT_SHORT


def test_runs_are_listed_by_their_start_in_any_zone(store):
    save_run(store, made_run("late", {"x": "F"}, started_at="2026-09-14T09:00:00Z"))
    save_run(store, made_run("early", {"x": "P"}, started_at="2026-09-14T16:00:00+08:00", agent="hr"))
    assert [run.run_id for run in list_runs(store)] == [each.run_id for each in past_results(store, "x")]
    assert [run.run_id for run in list_runs(store)] == ["late", "early"]
    assert [run.run_id for run in list_runs(store, "hr")] == ["early"]
