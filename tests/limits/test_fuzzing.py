"""Mutations of good input, for each reader. A refusal is fine. A 5xx, a traceback or a hang is not."""

import csv
import gzip
import io
import json
import math
from collections import Counter
from contextlib import suppress
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.ingest.files.load import load_files
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.redaction import redactor_for
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.review.cases.exports import export
from canaryloop.review.cases.models import Case
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.kafka.checking import check_record
from canaryloop.streams.pipeline import Pipeline
from tests import backends
from tests.adoption.browser_tokens import ORIGIN, token
from tests.limits import good_input as good
from tests.limits.capped import BROWSER, JSON, PROTOBUF, assert_no_traceback, capped_service
from tests.limits.mutations import SCALE, Mutator
from tests.service.running import wait_until
from tests.service.traffic import lines
from tests.traces import spans

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300 * SCALE)]

ROUNDS = 100 * SCALE
REDACTING = Settings(redaction_key=backends.REDACTION_KEY)


def event_lines(m, n):
    """Each is changed, since a bad one is refused alone."""
    return b"\n".join(map(m.text, good.events(n)))


def run_lines(m, n):
    run = good.run(n)
    parts = [run | {"attempts": []}, *run["attempts"]]
    chosen = m.random.choice([0, 0, 1, 2])
    return b"\n".join(m.text(part) if i == chosen else json.dumps(part).encode() for i, part in enumerate(parts))


def changed_attributes(m, items):
    """Still OTLP, so that the change reaches what reads the attributes."""
    for item in items:
        attribute = m.random.choice(item["attributes"])
        with suppress(ValueError):
            if isinstance(value := m.value(json.loads(attribute["value"].get("stringValue", "0"))), dict | list):
                attribute["value"] = {"stringValue": json.dumps(value)}
                continue
        attribute["value"] = m.random.choice(
            [{"stringValue": m.cell().decode(errors="replace")}, {"doubleValue": "NaN"}]
        )
    return spans.request(items)


def table(m, content):
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    row = m.random.choice(rows)
    row[m.random.randrange(len(row))] = m.cell().decode(errors="surrogateescape")
    csv.writer(text := io.StringIO()).writerows(rows)
    return m.bytes(content) if m.random.random() < 0.3 else text.getvalue().encode(errors="surrogateescape")


def submission(m, n):
    events = [{"kind": "correction", "turn_id": "1", "text": "t", "age_ms": 5}, {"kind": "copy", "time": 1.7e12}]
    return m.text({"token": token(), "events": events})


def case_table(m, n):
    return table(m, export([Case.model_validate(good.case(n))], "csv").content)


NDJSON, CSV = {"Content-Type": "application/x-ndjson"}, {"Content-Type": "text/csv"}
BODIES = {
    "event lines": ("/v1/events", {}, event_lines),
    "event array": ("/v1/events", {}, lambda m, n: m.text(good.events(n))),
    "gzip": ("/v1/events", {}, lambda m, n: m.bytes(gzip.compress(lines(good.events(n)), mtime=0))),
    "browser": ("/v1/browser/events", {"Origin": ORIGIN}, submission),
    "spans as JSON": ("/v1/traces", JSON, lambda m, n: m.text(json.loads(spans.request(good.trace(n))))),
    "span attributes": ("/v1/traces", JSON, lambda m, n: changed_attributes(m, good.trace(n + ROUNDS))),
    "spans": ("/v1/traces", PROTOBUF, lambda m, n: m.bytes(spans.protobuf(good.trace(n + 2 * ROUNDS)))),
    "logs as JSON": ("/v1/logs", JSON, lambda m, n: m.text(json.loads(spans.request(good.logs(n))))),
    "logs": ("/v1/logs", PROTOBUF, lambda m, n: m.bytes(spans.protobuf(good.logs(n)))),
    "scores": ("/api/public/scores", JSON, lambda m, n: m.text(good.scores(n))),
    "score events": ("/api/public/ingestion", JSON, lambda m, n: m.text(good.score_events(n))),
    "case": ("/v1/cases", JSON, lambda m, n: m.text(good.case(n) | {"by": "me"})),
    "case file": ("/v1/case-imports?by=me", JSON, lambda m, n: m.text(good.case(n + ROUNDS))),
    "case table": ("/v1/case-imports?by=me", CSV, lambda m, n: case_table(m, n + 2 * ROUNDS)),
    "run": ("/v1/runs", JSON, lambda m, n: m.text(good.run(n))),
    "run file": ("/v1/runs", NDJSON, lambda m, n: run_lines(m, n + ROUNDS)),
}
# What was stored must also be readable.
VIEWS = [
    *(f"/v1/compare?agent={agent}&control=a&canary=b" for agent in ("bi", "shop")),
    *(f"/v1/cases?status=all&format={name}" for name in ("jsonl", "csv", "promptfoo")),
    *("/v1/overview", "/v1/doctor", "/v1/review/items", "/v1/case-coverage", "/v1/runs", "/metrics"),
    *("/", "/doctor", "/review", "/digest?agent=bi", "/cases", "/runs"),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with capped_service(tmp_path_factory.mktemp("service"), **BROWSER) as running:
        yield running
        for view in VIEWS:
            reply = running.client.get(view, timeout=60 * SCALE)
            assert reply.status_code < 500, (view, reply.text, assert_no_traceback(running))


@pytest.mark.parametrize(("path", "headers", "make"), BODIES.values(), ids=BODIES)
def test_no_body_fails_the_service(service, path, headers, make):
    mutator, statuses = Mutator(), Counter()
    for number in range(ROUNDS):
        body = make(mutator, number)
        reply = service.client.post(path, content=body, headers=headers)
        statuses[reply.status_code] += 1
        assert reply.status_code < 500, (reply.text, body, assert_no_traceback(service))
    assert min(statuses) < 300 or make is BODIES["gzip"][2], "No input got past the first check"


def test_what_longer_rounds_have_found(service):
    endless = spans.agent(0) | {"status": {"code": math.inf}}
    assert "does not follow OTLP" in spans.post(service, [endless]).text

    service.client.post("/v1/events", content=lines(event | {"agent": "a\0"} for event in good.events(0)))

    def is_measured():
        return any(each["agent"] == "a\0" for each in service.client.get("/v1/overview").json().get("reviews", ()))

    wait_until(is_measured, 120, 0.5)


def test_no_query_or_form_fails_a_page(service):
    case = {
        "by": "me",
        "agent": "bi",
        "question": "Why?",
        "expected_type": "regex",
        "regex_pattern": "a",
        "max_steps": "1",
    }
    pages = {
        "GET /cases": dict.fromkeys(("agent", "status", "scenario", "tag", "page"), ""),
        "GET /cases-coverage": {"agent": "bi", "days": "7"},
        "GET /digest": {"agent": "bi", "week": ""},
        "GET /doctor": {"agent": "bi"},
        "GET /review": {"agent": "bi", "page": "1", "week": ""},
        "GET /runs-diff": {"baseline": "run0", "candidate": "run1"},
        "POST /cases-add": case,
        "POST /review/name": {"reviewer": "a", "next": "/review"},
        "POST /sign-in": {"token": "a", "next": "/"},
    }
    mutator = Mutator()
    for _ in range(2 * ROUNDS):
        page, fields = mutator.random.choice(list(pages.items()))
        method, path = page.split()
        changed = {name: text for name, text in fields.items() if text}
        changed[mutator.random.choice(list(fields))] = mutator.cell()
        form = "&".join(f"{name}={quote(text)}" for name, text in changed.items())
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = service.client.request(method, f"{path}?{form}", content=form, headers=headers)
        assert reply.status_code < 500, (page, form, assert_no_traceback(service))


def flat_events(n):
    names = list(dict.fromkeys(name for event in good.events(n) for name in event))
    cells = ({name: each.get(name, "") for name in names} for each in good.events(n))
    return [{k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in cells]


def event_table(m, n):
    writer = csv.DictWriter(text := io.StringIO(), flat_events(n)[0])
    writer.writeheader()
    writer.writerows(flat_events(n))
    return table(m, text.getvalue().encode())


def parquet(m, n):
    pq.write_table(pa.Table.from_pylist(flat_events(n)), file := io.BytesIO(), compression="none")
    return m.bytes(file.getvalue())


FILES = {
    "a.jsonl": event_lines,
    "a.json": BODIES["event array"][2],
    "a.jsonl.gz": BODIES["gzip"][2],
    "a.csv": event_table,
    "a.parquet": parquet,
}


@pytest.mark.parametrize(("name", "make"), FILES.items(), ids=FILES)
def test_any_file_is_loaded_or_refused_in_a_sentence(store, tmp_path, name, make):
    mutator, accepted = Mutator(), 0
    for number in range(ROUNDS):
        (tmp_path / name).write_bytes(make(mutator, number))
        with suppress(InputError):
            accepted += load_files(store, [tmp_path / name], FieldMap(), utc_now()).accepted
    assert accepted or name.endswith(".gz")


@pytest.mark.parametrize("kind", ["event lines", "event array", "gzip", "span rows"])
def test_any_kafka_record_gives_rows_that_can_be_stored_or_letters(store, kind):
    mutator, redactor, stored = Mutator(), redactor_for(REDACTING), []
    make = span_rows if kind == "span rows" else BODIES[kind][2]
    for number in range(5 * ROUNDS):
        rows, refused = check_record(make(mutator, number), utc_now(), REDACTING, redactor=redactor)
        assert rows or refused
        stored.append(rows)
    insert_rows(store, b"".join(stored))
    Pipeline(store, REDACTING, NameLimiter(store, REDACTING), lambda: False).settle()


def span_rows(m, n):
    """As a front end of another format leaves them."""
    export = SpanReader(REDACTING).read("traces", spans.request(good.trace(n)), utc_now(), is_json=True)
    rows = (json.loads(row) for row in export.rows.splitlines())
    return b"\n".join(json.dumps(m.value(row), separators=(",", ":")).encode() for row in rows)
