"""Made-up personal values, sent by every route, and the search for them."""

import json
import time

import jwt

from tests.service.running import run_command
from tests.service.traffic import lines, turn
from tests.traces.spans import agent, evaluation, post, protobuf, request, said, tool, trace_id

PHONE = "13812345678"
VALUES = (PHONE, "li.wei@example.com", "4111111111111111", "11010519491231002X", "sk-" + "proj-Ab3" * 5, "E12345678")
# No rule hides it, so it shows that a search reads the text, and that the mode with no text leaves none.
WORD = "periwinkle"
TEXT = f"{WORD}：我的手机{PHONE}，" + "\n".join(VALUES[1:])
ORIGIN = "https://shop.example.com"
SETTINGS = {
    "redaction_patterns": json.dumps({"passport": r"\bE\d{8}\b"}),
    "browser_secret": "a secret that the tests alone use, of more than sixty-four characters",
    "browser_origins": json.dumps([ORIGIN]),
}
# Each is a session, named after its route.
ROUTES = ("events", "import", "traces", "protobuf", "collector", "langfuse")


def full_turn(session, **fields):
    call = {"name": "find", "args": {"to": int(PHONE), "note": TEXT}, "result": json.dumps([TEXT]), "error": TEXT}
    texts = dict.fromkeys(("question", "answer", "sql", "error"), TEXT)
    others = {"tools": [call, call, "transfer_to_human"], "evidence": [TEXT], "attributes": {"from": VALUES[1]}}
    return turn(0, "shop", session_id=session, **texts | others | fields)


def full_trace(number, session):
    call = {"gen_ai__tool__call__arguments": json.dumps({"to": int(PHONE)}), "gen_ai__tool__call__result": TEXT}
    words = {"gen_ai__input__messages": said("user", TEXT), "gen_ai__output__messages": said("assistant", TEXT)}
    return [
        agent(number, session__id=session, error=TEXT, **words),
        *(tool(number, each, "find", error=TEXT, **call) for each in (2, 3)),
    ]


def send_by_every_route(service, folder):
    client, target = service.client, {"agent": "shop", "session_id": "events", "turn_id": "1", "time": 1_700_000_100}
    reactions = [{"type": "feedback", "kind": "correction"}, {"type": "signal", "kind": "manual_query"}]
    reactions.append({"type": "score", "name": "tone", "value": 0})
    events = [full_turn("events"), *(each | target | {"text": TEXT} for each in reactions)]
    judged = evaluation("tone", 0.5, TEXT, trace=0)
    judged["attributes"].append({"key": "gen_ai.evaluation.explanation", "value": {"stringValue": TEXT}})
    claims = {"aud": "canaryloop-browser", "exp": time.time() + 600, "agent": "shop", "session_id": "import"}
    token = jwt.encode(claims, SETTINGS["browser_secret"])
    vote = {"token": token, "events": [{"kind": "thumbs_down", "turn_id": "1", "text": TEXT}, {TEXT: 1}]}
    as_json = {"Content-Type": "application/json"}
    replies = [
        client.post("/v1/events", content=lines([*events, full_turn("refused", time=TEXT)])),
        post(service, full_trace(0, "traces")),
        post(service, [judged]),
        client.post("/v1/traces", content=protobuf(full_trace(1, "protobuf"))),
        client.post("/api/public/otel/v1/traces", content=request(full_trace(2, "langfuse")), headers=as_json),
        client.post("/api/public/scores", json={"traceId": trace_id(2), "name": "tone", "value": 1, "comment": TEXT}),
        client.post("/v1/browser/events", json=vote, headers={"Origin": ORIGIN}),
    ]
    assert [reply.text for reply in replies if not reply.is_success] == []
    (folder / "events.jsonl").write_bytes(lines([full_turn("import")]))
    (folder / "spans.jsonl").write_bytes(request(full_trace(3, "collector")))
    done = run_command("import", "events.jsonl", "spans.jsonl", "--url", service.url, cwd=folder)
    assert done.returncode == 0, done.stderr


def all_tables(store):
    """Every row of every table, as text. The files are compressed, so a search of them would find nothing."""
    with store.connection() as connection:
        names = connection.rows("SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0")
        return {name: repr(connection.rows("SELECT * FROM {name:Identifier}", name=name)) for (name,) in names}


def found_in(places, values=VALUES):
    return {(place, value) for place, text in places.items() for value in values if value in text}
