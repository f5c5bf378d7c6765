"""Ids, hashes and rows that are stored, and so must be the same in every release."""

import asyncio
from datetime import UTC, datetime

from canaryloop.regression.history.repository import save_run
from canaryloop.regression.judge.judging import open_judge
from canaryloop.regression.runs.models import RunCase
from canaryloop.review.cases.records import case_of
from canaryloop.review.decisions.drafts import case_id_of
from canaryloop.settings import Settings
from tests.regression.made_runs import NASTY, made_run

AWKWARD = {
    "agent": "销售 bot",
    "question": NASTY,
    "asked_at": "2026-09-14T16:00:00+08:00",
    "history": [{"role": "user", "content": "\u2028😀"}],
    "expected": {"type": "result_match", "reference_sql": "SELECT 1", "tolerance": 1e-7},
    "recorded_tools": [{"name": "get", "args": {"b": 2**70, "a": [1e16, float("nan"), "\ud800"]}}],
}


def test_a_case_keeps_its_id_and_its_revision():
    case = case_of(AWKWARD)
    assert (case.case_id, RunCase.of(case).revision) == ("销售-bot-46710b86e5", "fc35917e3159")
    assert (case_id_of("销售 bot", "0123456789ab"), case_id_of("?", "01")) == ("销售-bot-0123456789", "case-01")


def test_a_judge_keeps_the_fingerprint_that_its_calibration_is_filed_under():
    async def fingerprint(rubric):
        async with open_judge(Settings(judge_url="http://127.0.0.1/v1", judge_model="m", judge_rubric=rubric)) as judge:
            return judge.fingerprint

    assert [asyncio.run(fingerprint(rubric)) for rubric in ("quality", "faithfulness")] == [
        "00b5b8045a90b6fa",
        "f49ecf4b3d87da9a",
    ]


def test_a_run_keeps_its_digest_and_its_rows(store):
    cases = {
        name: {"trials": "PF", "tags": [NASTY], "reply": {"cost_usd": cost, "tools": ["a"], "rows": [2**70, 1e16]}}
        for name, cost in ((NASTY, 1e-7), ("上月", 0.1 + 0.2))
    }
    save_run(store, made_run("zoned", cases, started_at="2026-09-14T16:00:00.000123+08:00"))
    save_run(store, made_run("utc", {"x": "J"}))
    save_run(store, made_run("naive", {"y": "P"}, started_at="2026-09-14T08:00:00", version=None))
    with store.connection() as connection:
        digests = connection.rows("SELECT left(digest, 12), hex(cityHash64(summary, body)) FROM runs ORDER BY run_id")
        rows = connection.rows(
            "SELECT case_id, version, started_at, tags, is_correct, steps, cost FROM run_results ORDER BY case_id"
        )
    assert [tuple(row) for row in digests] == [
        ("f9f92cee6bba", "AC306892C47345A7"),
        ("cc38a277ddb5", "F7FD80BBBDCE9A32"),
        ("8c25eb795e7b", "EF492E5CBCC0B046"),
    ]
    started = datetime(2026, 9, 14, 8, tzinfo=UTC)
    assert [tuple(row) for row in rows] == [
        (NASTY, "v-zoned", started.replace(microsecond=123), [NASTY], 0, 1, 1e-7),
        ("x", "v-utc", started, [], None, None, None),
        ("y", None, started, [], 1, None, None),
        ("上月", "v-zoned", started.replace(microsecond=123), [NASTY], 0, 1, 0.1 + 0.2),
    ]
