"""Simulated conversations that every route is to report alike, and a scripted endpoint in the place of their model.

To test a route: send each of TURNS under an agent of its own, then `send_reactions`, then `assert_same_report`.
"""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest

VERSIONS = ("v1", "v2")
MODEL = "gpt-4o-mini"
# Of each call of the model: input, the cached part of that, and output.
TOKENS = (1200, 1024, 40)
TOOL_RESULTS = {"run_sql": '[{"total": 42}]', "transfer_to_human": "已转接"}


@dataclass(frozen=True)
class Turn:
    """With no `answer`, the model fails. `tool` is a name and its arguments. `reaction` is a kind of feedback."""

    version: str
    session_id: str
    user_id: str
    question: str
    answer: str | None
    tool: tuple[str, dict] | None = None
    reaction: str | None = None

    @property
    def usage(self):
        names, calls = ("input_tokens", "cached_input_tokens", "output_tokens"), 2 if self.tool else 1
        return {name: calls * count for name, count in zip(names, TOKENS, strict=True) if self.answer}

    @property
    def tools(self):
        return [{"name": name, "args": args, "result": TOOL_RESULTS[name]} for name, args in filter(None, [self.tool])]


_SALES = ("run_sql", {"sql": "SELECT sum(amount) AS total FROM orders WHERE region = '华东'"})
_PERSON = ("transfer_to_human", {"reason": "refund"})
TURNS = [
    Turn("v1", "s1", "u1", "上个月华东的销售额是多少?", "42 万元。", _SALES, "thumbs_up"),
    Turn("v1", "s1", "u1", "Thanks. When do you open on Sundays?", "At nine."),
    Turn("v1", "s2", "u2", "Do you ship to Canada?", "Yes, in five days.", None, "thumbs_up"),
    Turn("v1", "s3", "u2", "上个月华东的销售额是多少?", "42 万元。", _SALES),
    Turn("v1", "s4", "u3", "I want my money back for order 17", "A colleague will help you.", _PERSON),
    Turn("v2", "s5", "u4", "怎么修改我的收货地址?", "抱歉,我不明白。"),
    Turn("v2", "s5", "u4", "怎么修改我的收货地址?", "抱歉,我不明白。", None, "thumbs_down"),
    Turn("v2", "s6", "u5", "I want my money back for order 17", "A colleague will help you.", _PERSON),
    Turn("v2", "s7", "u6", "Where is my parcel?", None),
    Turn("v2", "s8", "u7", "上个月华东的销售额是多少?", "42 万元。", _SALES, "correction"),
]


def history_of(turn):
    """The messages that the agent is given, up to and with this turn's question."""
    place = next(index for index, each in enumerate(TURNS) if each is turn)
    messages = []
    for each in TURNS[:place]:
        if each.session_id == turn.session_id:
            messages += [{"role": "user", "content": each.question}, {"role": "assistant", "content": each.answer}]
    return [*messages, {"role": "user", "content": turn.question}]


def plain_events(agent):
    started = time.time() - 60
    return [
        {
            "type": "turn",
            "agent": agent,
            "time": started + number,
            "turn_id": str(number),
            **{
                name: getattr(turn, name)
                for name in ("version", "session_id", "user_id", "question", "answer", "tools")
            },
            "error": turn.answer is None,
            "latency_ms": 100,
            "model": MODEL,
            **turn.usage,
        }
        for number, turn in enumerate(TURNS)
    ]


def send_reactions(service, agent, turn_ids):
    """`turn_ids` are those of TURNS, in order. The feedback names nothing else."""
    events = [
        {"type": "feedback", "agent": agent, "time": time.time(), "turn_id": turn_id, "kind": turn.reaction}
        for turn, turn_id in zip(TURNS, turn_ids, strict=True)
        if turn.reaction
    ]
    assert service.client.post("/v1/events", json=events).json()["rejected"] == []


def report_of(service, agent):
    asked = {"agent": agent, "control": VERSIONS[0], "canary": VERSIONS[1], "maturity_minutes": 0}
    reply = service.client.get("/v1/compare", params=asked)
    assert reply.status_code == 200, reply.text
    return reply.json()


def assert_same_report(service, agent, without=()):
    """The agent's report is that of the plain events, but for the metrics in `without`.

    Latency is measured anew on each route, so it only has to be there.
    """
    plain = f"plain-{uuid4().hex}"
    assert service.client.post("/v1/events", json=plain_events(plain)).json()["rejected"] == []
    send_reactions(service, plain, map(str, range(len(TURNS))))
    wanted, found = report_of(service, plain), report_of(service, agent)
    assert sum(arm["turns"] for arm in wanted["arms"].values()) == len(TURNS)
    for name in ("handoff", "cost", "error", "reask", "thumbs_down", "correction", "steps"):
        assert wanted["metrics"][name]["canary"] > 0, f"The conversations do not exercise {name}"
    assert (found["arms"], found["verdict"]) == (wanted["arms"], wanted["verdict"])
    for name in wanted["metrics"].keys() - set(without):
        values = [[report["metrics"][name][key] for key in ("control", "canary")] for report in (found, wanted)]
        assert all(values[0]) if name.startswith("latency") else values[0] == pytest.approx(values[1]), (name, values)


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        question = next(message["content"] for message in reversed(messages) if message["role"] == "user")
        turn = next(turn for turn in TURNS if turn.question == question)
        message = {"role": "assistant", "content": turn.answer}
        if turn.tool and messages[-1]["role"] != "tool":
            function = {"name": turn.tool[0], "arguments": json.dumps(turn.tool[1])}
            message |= {"content": None, "tool_calls": [{"id": uuid4().hex, "type": "function", "function": function}]}
        usage = {"prompt_tokens": TOKENS[0], "completion_tokens": TOKENS[2], "total_tokens": TOKENS[0] + TOKENS[2]}
        reply = {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": MODEL,
            "choices": [
                {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            ],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": TOKENS[1]}},
        }
        self.send_response(200 if turn.answer else 400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply if turn.answer else {"error": {"message": "Scripted failure."}}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model():
    """Gives the base URL of an OpenAI-compatible endpoint on loopback that plays the model of TURNS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
