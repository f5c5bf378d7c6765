"""Two made-up users whose words reach every table that can hold text, and the search for them."""

import json
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.notifications.messages import digest_message
from canaryloop.notifications.outbox import Note, add_notes
from canaryloop.regression.history.repository import save_run
from canaryloop.regression.runs.models import Run, RunCase
from canaryloop.retention.service import RetentionService
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import Selection
from canaryloop.review.queue.sampling import draw_samples
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly.assembler import assemble
from tests.analysis.given import AGENT, NOW, START, feedback, outcome, score, signal, turn
from tests.review.failing import SALES, disliked
from tests.support import rows
from tests.traces import spans
from tests.traces.assembling import send

# Each is in a text, and the first and last in ids too. A file is compressed, so no value repeats a part of another.
USER, WORD, SESSION = "u/Qx7Zk2Vw", "periwinkle", "s/Jm4Ry8Tb"
# Among the wordings of a question that others ask too.
WORDING = "WHAT WERE THE SALES IN THE EAST LAST MONTH"
TRACE = spans.trace_id(0xC0FFEE5BAD)
PLANTED = (USER, WORD, SESSION, WORDING, TRACE, "turn-Hd3Pn")
OWN = f"Why was my {WORD} order cancelled?"
SECONDS = int(START.timestamp()) - spans.START + 5400


def her_events():
    call = {"name": "find", "args": {"what": WORD}, "result": WORD, "error": WORD}
    texts = {"answer": WORD, "sql": f"SELECT '{WORD}' FROM orders", "evidence": [WORD], "tools": [call, call]}
    return [
        turn(SESSION, "turn-Hd3Pn", question=OWN, user_id=USER, error=WORD, attributes={"plan": "gold"}, **texts),
        turn(SESSION, "2", 2, question=OWN),
        feedback("correction", None, "turn-Hd3Pn", 1, text=f"It is {WORD}"),
        score("tone", 1, SESSION, text=WORD, score_id="score-1"),
        outcome(SESSION, False),
        signal("manual_query", minute=1, user_id=USER, text=f"SELECT '{WORD}' FROM refunds"),
        signal("manual_query", minute=1.5, user_id=USER, text=f"SELECT 1 FROM orders -- {WORD}"),
        *disliked(f"{SESSION}-2", WORDING, 30, user_id=USER),
        turn(f"{SESSION}-3", minute=60, question=f"Is {WORD} in stock?", user_id=USER),
        feedback("thumbs_up", "theirs-0", "2", user_id=USER, text=WORD),
    ]


def their_events():
    return [
        *disliked("theirs-0"),
        turn("theirs-0", "2", 1, question="Show the refunds"),
        *disliked("theirs-1", minute=40),
    ]


def her_spans():
    number, at = int(TRACE, 16) - 1, (SECONDS, SECONDS + 10)
    named = {"service": AGENT, "version": "v1", "at": at}
    words = {"gen_ai__input__messages": spans.said("user", f"Paint it {WORD}"), "error": WORD}
    judged = spans.evaluation("tone", 0.5, response="reply-1", at=SECONDS + 20)
    judged["attributes"] += spans.attributes({"gen_ai.evaluation.explanation": WORD})
    return [
        spans.agent(number, session__id=f"{SESSION}-4", user__id=USER, **words, **named),
        spans.chat(number, 2, gen_ai__response__id="reply-1", **named),
        *(spans.tool(number, each, "find", gen_ai__tool__call__arguments=f"{WORD} {each}", **named) for each in (3, 4)),
        judged,
    ]


def send_hers(office):
    send(office.store, *her_spans())
    aims = [{"traceId": TRACE}, {"sessionId": f"{SESSION}-4"}]
    scores = [
        {"id": f"s{at}", "name": "style", "value": 1, "comment": WORD, "timestamp": START.isoformat()} | aim
        for at, aim in enumerate(aims)
    ]
    insert_rows(office.store, ScoreReader(Settings()).read_scores(json.dumps(scores).encode(), NOW).rows)
    insert_rows(
        office.store,
        b'{"type":"feedback","kind":"correction","agent":"bi","turn_id":"%b","text":"%b",'
        b'"time":"2026-09-14T08:01:00Z"}\n' % (TRACE.encode(), WORD.encode()),
    )
    assemble(office.store, office.settings)
    return office.send(her_events())


def set_scene(office):
    """Returns the run, which has both cases: her own, and one with her wording as a variation."""
    office.send(their_events())
    items = {item.question: item for item in send_hers(office)}
    draw_samples(office.store, office.settings, NOW)
    office.review(items[OWN], note=f"She wants {WORD}")
    office.review(items[SALES], variations=[WORDING, "East sales?"], expected={"type": "exact", "answer": "42"})
    planned = [RunCase.of(each.case) for each in cases(office).select(Selection())]
    attempts = [
        {"case_id": case.case_id, "wording": at, "reply": {"answer": text}, "checks": [check | {"reason": text}]}
        for case in planned
        for at, text in enumerate(case.wordings)
        for check in [{"layer": "result", "name": "exact", "status": "failed"}]
    ]
    run = Run(run_id="r1", agent=AGENT, started_at=NOW, cases=planned, attempts=attempts)
    save_run(office.store, run)
    with office.store.connection() as connection:
        message = digest_message(office.review_service.digest("2026-W38", ""))
        add_notes(connection, "team", [Note("digest 2026-W38 ", message=message)])
        row = {"day": NOW.date(), "place": 0, "until": NOW, "agent": AGENT, "session_id": SESSION, "version": "v1"}
        connection.insert("judgements", {name: [value] for name, value in (row | {"state": "drawn"}).items()})
    return run


def cases(office):
    return Cases(office.store, office.settings, lambda: office.now)


def retention(office):
    return RetentionService(office.store, office.settings)


def tables_with(store, values=PLANTED):
    """Also rows that are masked, or replaced and not yet merged away."""
    names = rows(store, "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0")
    texts = {name: repr(rows(store, f"SELECT * FROM {name} SETTINGS apply_deleted_mask = 0")) for (name,) in names}
    return {name for name, text in texts.items() if any(value in text for value in values)}


def files_under(folder):
    """`rglob` raises if ClickHouse removes a part meanwhile."""
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def files_with(folder, values=PLANTED):
    """The files under a data folder that have one of the values, as it is or within ClickHouse's compressed blocks."""
    found = set()
    for path in files_under(folder):
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            content += _unpacked(content)
            if any(value.encode() in content for value in values):
                found.add(str(path.relative_to(folder)))
    return found


def _unpacked(content):
    """A block is a checksum of 16 bytes, its codec, its two sizes and its data."""
    blocks, at = [], 0
    while codec := {b"\x82": "lz4_raw", b"\x90": "zstd"}.get(content[at + 16 : at + 17]):
        packed, size = (int.from_bytes(content[at + start : at + start + 4], "little") for start in (17, 21))
        if at + 16 + packed > len(content):
            break
        blocks.append(pa.decompress(content[at + 25 : at + 16 + packed], size, codec, asbytes=True))
        at += 16 + packed
    return b"".join(blocks)


def time_to_last_sweep(store):
    """A delay after the newest tombstone that ran out just after the last sweep began."""
    ((began, newest),) = rows(
        store, "SELECT (SELECT max(began) FROM sweeps), max(written) FROM tombstones WHERE needs_sweep"
    )
    return began - newest + timedelta(milliseconds=1)


def folder_of(store):
    return Path(rows(store, "SELECT path FROM system.disks")[0][0])
