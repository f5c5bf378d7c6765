"""Redaction of whole rows: what it costs the numbers, which must be nothing."""

import gzip
import json
import pickle
from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from canaryloop.analysis.sessions.inventory import count_orphans
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.one_agent import marked
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.language.redaction.view import PLACEHOLDER
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly.assembler import assemble
from canaryloop.streams.kafka.checking import Refused, check_record
from canaryloop.streams.kafka.letter_text import redacted_reason, redacted_value
from tests.analysis.given import CANARY, NOW, SETTINGS, feedback, read_report, report_on, score, turn
from tests.language.private_values import VALUES as SPELLINGS
from tests.planted import PHONE, TEXT, VALUES, WORD, found_in, full_trace, full_turn
from tests.service.traffic import lines
from tests.support import empty
from tests.traces.spans import agent, request

PATTERNS = {"passport": r"\bE\d{8}\b"}


def redactor(key=0, mode="redacted", patterns=PATTERNS):
    return Redactor(mode, bytes([key]) * 32, patterns)


def rows_of(events, by=None, **options):
    return Checker(NOW, redactor=by or redactor(), **options).check(enumerate(events)).rows


def test_ids_stay_even_if_they_are_personal():
    ids = dict.fromkeys(("agent", "version", "session_id", "turn_id", "user_id"), PHONE)
    for mode in ("redacted", "none"):
        assert ids.items() <= json.loads(rows_of([full_turn("s") | ids], redactor(mode=mode))).items()


@example("１３８１２３４５６７８", "", lambda text: json.dumps([text]), "question", False)
@given(
    st.sampled_from([*SPELLINGS, "E12345678", "电话 62345678", "密钥是0a1b2c3d4e5f6a7b8c9d"]),
    st.sampled_from(["", "\n", '"', "\\ ", '"}],"x":"']),
    st.sampled_from([str, lambda text: json.dumps([text]), lambda text: json.dumps([text], ensure_ascii=False)]),
    st.sampled_from(["question", "sql", "error", "evidence", "attributes", "args", "result"]),
    st.booleans(),
)
def test_the_search_for_rows_misses_none(value, before, wrap, field, escaping):
    def event(text):
        forms = {"evidence": ["a", text], "attributes": {"a": "b", "c": text}}
        fields = {"tools": [{"name": "t", field: text}]} if field in ("args", "result") else {}
        return turn("s", time=1_700_000_000, **fields or {field: forms.get(field, text)})

    by, text = redactor(patterns=PATTERNS if "E1" in value else {}), wrap(before + value)
    assert PLACEHOLDER.search(redacted := by.placeholders.redact(text))
    sent = [json.dumps(each, ensure_ascii=escaping).encode() for each in (event("x"), event(text), event("y"))]
    rows = [json.loads(row) for row in rows_of(sent, by).splitlines()]
    assert rows[1].pop("content")
    assert rows == [json.loads(row) for row in rows_of(map(event, ("x", redacted, "y")), VERBATIM).splitlines()]


@pytest.mark.parametrize("mode", ["redacted", "none"])
def test_a_worker_of_another_format_makes_the_same_rows_of_redacted_ones(mode):
    by = pickle.loads(pickle.dumps(redactor(mode=mode)))
    spans = SpanReader(SETTINGS, by).read("traces", request(full_trace(0, "s")), NOW, is_json=True).rows
    rows = spans + rows_of([full_turn("s")], by)
    again, refused = check_record(rows, NOW, SETTINGS, redactor=by)
    assert (list(map(json.loads, again.splitlines())), refused) == (list(map(json.loads, rows.splitlines())), [])
    assert by.rows(rows) == rows


def test_a_worker_takes_unsealed_redacted_spans_that_came_with_one_agent_s_token():
    by = redactor()
    spans = SpanReader(SETTINGS, by).read("traces", request(full_trace(0, "s")), NOW, is_json=True).rows
    again, refused = check_record(marked(spans, "shop"), NOW, SETTINGS, redactor=by)
    assert refused == []
    assert [json.loads(row)["only_for"] for row in again.splitlines()] == ["shop"] * spans.count(b"\n")


def test_every_spelling_of_an_event_has_one_name():
    plain = full_turn("s", latency_ms=5)
    respelt = dict(reversed(plain.items())) | {"latency_ms": 5.0, "model": "", "user_id": None, "revision": 0}
    others = [plain | change for change in ({"latency_ms": 0}, {"error": ""}, {"error": None}, {"answer": "x"})]
    names = [json.loads(row)["content"] for row in rows_of([lines([plain]), respelt, *others]).splitlines()]
    assert (names[0] == names[1], len(set(names))) == (True, 5)


@pytest.mark.slow
def test_no_key_changes_a_number_and_neither_does_a_replay_under_another(store):
    events = [turn("other", version=CANARY), feedback("correction", "nobody", text=TEXT)]
    for number in range(20):
        session, phone = f"s{number}", f"138123456{number:02}"
        again = phone if number % 2 else "13900000000"
        events += [
            turn(session, "1", question=f"查一下{phone}的话费余额"),
            turn(session, "2", 1, question=f"查一下 +86 {again} 的话费余额"),
            # Ties, which only their content breaks.
            *(score("tone", value, session, "1", text=phone) for value in (0, 1)),
            *(turn(session, "3", 2, answer=phone, cost_usd=cost, error=cost == 1) for cost in (1, 2)),
        ]
    spans = request(full_trace(0, "traced"))

    def numbers(*keys):
        empty(store)
        for key in keys:
            traced = SpanReader(SETTINGS, redactor(key)).read("traces", spans, NOW, is_json=True).rows
            insert_rows(store, rows_of(events, redactor(key)) + traced)
        assemble(store, SETTINGS, wait=False)
        settle(store, SETTINGS)
        with store.connection() as connection:
            names = connection.rows(
                "SELECT uniqExact(content) FROM events UNION ALL SELECT uniqExact(content) FROM spans"
            )
        return read_report(store).metrics, count_orphans(store, "bi"), sorted(names)

    first = numbers(1)
    assert (first[0]["reask"].control, first[1]) == (0.5, 1)
    assert numbers(2) == numbers(1, 2) == first


def test_once_no_text_is_stored_reasks_are_unmeasured_and_not_zero(store):
    report = report_on(store, [turn("a", question="Sales?"), turn("b", version=CANARY)])
    later = read_report(store, SETTINGS.model_copy(update={"stored_text": "none"}))
    assert (report.metrics["reask"].control, later.metrics["reask"].control) == (0, None)


def test_a_long_text_is_cut_without_leaving_half_a_value():
    results = ["长" * (8000 - 7 - kept) + f"{PHONE}，" * 9 for kept in (3, 7, 10)]
    rows = rows_of([turn("s", tools=[{"name": "t", "result": each} for each in results])])
    long = agent(0, input__value="长" * (32_000 - 7 - 10) + PHONE * 9)
    rows += SpanReader(SETTINGS, redactor()).read("traces", request([long]), NOW, is_json=True).rows
    assert (rows.count(b"[cut]"), "长138".encode() in rows) == (4, False)


def test_a_row_is_measured_with_its_placeholders():
    growing = "a@b.cc " * 1000
    batch = read_body(lines([full_turn("s", answer=growing)]), NOW, largest_bytes=10_000, redactor=redactor())
    assert [each.code for each in batch.rejected] == ["too_large"]
    reader = SpanReader(SETTINGS.model_copy(update={"kafka_event_bytes": 10_000}), redactor())
    assert 0 < len(reader.read("traces", request([agent(0, input__value=growing)]), NOW, is_json=True).rows) <= 10_000


REFUSED = lines([full_turn("s", type="tern")])


@pytest.mark.parametrize(
    "value",
    [
        REFUSED,
        REFUSED[:-30],
        gzip.compress(REFUSED * 101),
        gzip.compress(REFUSED)[:-9],
        json.dumps([full_turn("s", type="tern")] * 101, indent=1).encode(),
        json.dumps({"events": [full_turn("s")], PHONE: int(PHONE)}).encode(),
        json.dumps(TEXT).encode(),
        lines([full_turn("s", time="长" * 52 + PHONE)]),
        lines([full_turn("s", latency_ms=TEXT)]),
        REFUSED.replace(b"{", b'{"answer": "%b", ' % PHONE.encode(), 1),
        TEXT.encode(),
        REFUSED.decode().encode("gbk"),
        REFUSED.decode().encode("utf-16-le"),
    ],
    ids=range(13),
)
def test_a_dead_letter_and_its_reason_hold_no_value(value):
    _, refusals = check_record(value, NOW, SETTINGS, redactor=redactor())
    assert refusals
    for mode, planted in (("redacted", [*VALUES, PHONE[:8]]), ("none", [*VALUES, WORD])):
        by = redactor(mode=mode)
        for each in refusals:
            kept = (redacted_value(each.value, by) or b"").replace(b"\0", b"").decode()
            assert found_in({"value": kept, "reason": redacted_reason(each, by)}, planted) == set()


def test_a_letter_names_the_version_too_many_though_no_text_is_stored():
    refused = Refused("too_many", 'Field "version" is "req-8f3a", which is new.', lines([full_turn("s")]))
    assert redacted_reason(refused, redactor(mode="none")) == refused.reason


@pytest.mark.parametrize("mode", ["redacted", "none"])
def test_the_reason_of_a_version_too_many_is_redacted_as_any_other(mode):
    refused = Refused("too_many", f'Field "version" is "{PHONE}", which is new.', lines([full_turn("s")]))
    assert PHONE not in redacted_reason(refused, redactor(mode=mode))


def test_a_mended_letter_is_the_event_that_was_meant():
    event = full_turn(PHONE, user_id=VALUES[1], version="1.10")
    letter = redacted_value(lines([event | {"type": "tern"}]), redactor())
    assert json.loads(rows_of([letter.replace(b"tern", b"turn")])) == json.loads(rows_of([lines([event])]))


def test_little_of_real_traffic_is_taken_for_personal(real_data):
    """The figures of docs/evidence/language.md."""
    by, found = redactor(patterns={}), {}
    for name in ("tau-airline", "intercode-sql"):
        body = real_data(f"{name}.jsonl").read_bytes()
        rows = read_body(body, NOW.replace(year=2030), redactor=by).rows.decode()
        found[name] = Counter(match[1] for match in PLACEHOLDER.finditer(rows))
    pairs = real_data("question-pairs.jsonl").read_text().splitlines()
    found["pairs"] = Counter(match[1] for pair in pairs for match in PLACEHOLDER.finditer(by.placeholders.redact(pair)))
    assert found == {"tau-airline": {"email": 7}, "intercode-sql": {"phone": 10}, "pairs": {}}
