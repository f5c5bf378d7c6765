"""Takes an erased conversation's words out of the cases, reviews and runs that quote it."""

import json
from collections import defaultdict
from functools import partial

from canaryloop.clock import utc_now
from canaryloop.regression.history.erased import without_wordings
from canaryloop.regression.runs.models import Run
from canaryloop.review.cases.erased import ERASED, ERASED_NOTE, quote_key, without_text, without_variations
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import append, following, read_revisions
from canaryloop.store.claims import claimed
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.mutations import Row, rewrite
from canaryloop.store.tables import IN_SESSION, marked
from canaryloop.store.tombstones import add_tombstones, key_sql

_BY = "erasure"
_FIELDS_WITHOUT_TEXT = ("reviewer", "decision", "cause", "make_case")


def origin_key(case: str) -> str:
    """Return SQL for the key of the session that a case, given as JSON, was made from."""
    return key_sql("session", "agent", f"JSONExtractString({case}, 'provenance', 'session_id')")


def wording_key(agent: str, wording: str) -> str:
    """Return SQL for the mark of a hash like `failures.wording`. An empty agent matches the cases that name none."""
    return f"cityHash64(toString({agent}), {wording})"


def _erased_variations(table: str, name: str, *bodies: str) -> str:
    """Return SQL for each erased variation in the JSON columns `bodies`, beside its row's column `name`."""
    variations = ", ".join(f"JSONExtract({body}, 'variations', 'Array(String)')" for body in bodies)
    is_erased = marked(wording_key("agent", "cityHash64('wording', variation)"))
    return f"SELECT {name}, variation FROM {table} ARRAY JOIN arrayConcat({variations}) AS variation WHERE {is_erased}"


def erase_quotes(store: Store, removal: int) -> None:
    """Erase the marked texts from reviews, runs and cases. Cases go last, since they show what runs must lose."""
    with claimed(store, "reviews") as connection:
        _erase_from_reviews(connection, removal)
        made = f"SELECT DISTINCT case_id FROM case_revisions WHERE {marked(origin_key('body'))}"
        whole = {case_id for (case_id,) in connection.rows(made, removal=removal)}
        quoted = _by_name(connection, _erased_variations("case_revisions", "case_id", "body"), removal)
        for case_id in whole:
            for each in read_revisions(connection, case_id):
                quoted[case_id] |= {each.case.question, *each.case.variations} - {ERASED}
        add_tombstones(connection, [quote_key(case_id, text) for case_id, texts in quoted.items() for text in texts])
    if not quoted:
        return
    # A run that is being saved has not seen those tombstones.
    wait_for_copying(store)
    _erase_from_runs(store, quoted)
    with claimed(store, "reviews") as connection:
        for case_id in whole:
            _retire(connection, case_id)
        change = partial(_revision_without, whole, quoted)
        rewrite(connection, "case_revisions", "case_id IN {ids:Array(String)}", change, ids=list(quoted))


def _by_name(connection: Connection, select: str, removal: int) -> defaultdict[str, set[str]]:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for name, text in connection.rows(select, removal=removal):
        found[name].add(text)
    return found


def _erase_from_reviews(connection: Connection, removal: int) -> None:
    """Erase the reviews' texts. Each decision stays, since it is also about the item's other sessions."""

    def emptied(row: Row) -> Row:
        kept = {name: value for name, value in json.loads(row["request"]).items() if name in _FIELDS_WITHOUT_TEXT}
        return row | {"request": json.dumps(kept, sort_keys=True), "promoted": "", "session_id": "", "turn_id": ""}

    def trimmed(row: Row) -> Row:
        request, erased = json.loads(row["request"]), quoted[row["item"]]
        if request.get("variations"):
            request["variations"] = [text for text in request["variations"] if text not in erased]
        case = row["promoted"] and without_variations(Case.model_validate_json(row["promoted"]), erased)
        return row | {"request": json.dumps(request, sort_keys=True), "promoted": case and case.model_dump_json()}

    # The reviews that are empty already are selected too, so that none is written twice after a crash.
    of_erased = f"{IN_SESSION} OR {marked(origin_key('promoted'))} OR session_id = '' AND request != ''"
    rewrite(connection, "reviews", of_erased, emptied, removal=removal)
    if quoted := _by_name(connection, _erased_variations("reviews", "item", "request", "promoted"), removal):
        rewrite(connection, "reviews", "item IN {items:Array(String)} AND request != ''", trimmed, items=list(quoted))


def _erase_from_runs(store: Store, quoted: dict[str, set[str]]) -> None:
    def change(row: Row) -> Row:
        return row | {"body": without_wordings(Run.model_validate_json(row["body"]), quoted).model_dump_json()}

    with store.connection() as connection:
        runs = "SELECT DISTINCT run_id FROM run_results WHERE case_id IN {ids:Array(String)}"
        run_ids = connection.rows(runs, ids=list(quoted))
    # Runs are rewritten one at a time, since one may be many megabytes.
    for (run_id,) in run_ids:
        with claimed(store, "reviews") as connection:
            rewrite(connection, "runs", "run_id = {run_id:String}", change, run_id=run_id)


def _retire(connection: Connection, case_id: str) -> None:
    last = read_revisions(connection, case_id)[-1]
    if (last.note, last.retired) != (ERASED_NOTE, True):
        revision = following(last, without_text(last.case), by=_BY, note=ERASED_NOTE, now=utc_now())
        append(connection, [revision.model_copy(update={"retired": True})])


def _revision_without(whole: set[str], quoted: dict[str, set[str]], row: Row) -> Row:
    case = Case.model_validate_json(row["body"])
    if case.case_id not in whole:
        return row | {"body": without_variations(case, quoted[case.case_id]).line()}
    return row | {"body": without_text(case).line(), "note": row["note"] if row["note"] == ERASED_NOTE else ""}
