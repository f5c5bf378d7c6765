"""Simulated conversations that every route is to report alike.

To test a route: send each of TURNS under an agent of its own, then `send_reactions`, then `assert_same_report`.
"""

import time
from dataclasses import dataclass
from uuid import uuid4

import pytest

VERSIONS = ("v1", "v2")
MODEL = "gpt-4o-mini"
# Of each call of the model: input, the cached part of that, and output.
TOKENS = (1200, 1024, 40)
TOOL_RESULTS = {"run_sql": '[{"total": 42}]', "transfer_to_human": "已转接"}


@dataclass(frozen=True)
class Turn:
    """With no `answer`, the model fails. `tools` are as in an event. `reaction` is a kind of feedback."""

    version: str
    session_id: str
    user_id: str
    question: str
    answer: str | None
    tools: tuple[dict, ...] = ()
    reaction: str | None = None

    @property
    def usage(self):
        names, calls = ("input_tokens", "cached_input_tokens", "output_tokens"), len(self.tools) + 1
        return {name: calls * count for name, count in zip(names, TOKENS, strict=True) if self.answer}

    @property
    def sql(self):
        return next((call["args"]["sql"] for call in reversed(self.tools) if "sql" in call["args"]), "")


def call_of(name, **args):
    return {"name": name, "args": args, "result": TOOL_RESULTS[name]}


_SALES = (call_of("run_sql", sql="SELECT sum(amount) AS total FROM orders WHERE region = '华东'"),)
_PERSON = (call_of("transfer_to_human", reason="refund"),)
TURNS = [
    Turn("v1", "s1", "u1", "上个月华东的销售额是多少?", "42 万元。", _SALES, "thumbs_up"),
    Turn("v1", "s1", "u1", "Thanks. When do you open on Sundays?", "At nine."),
    Turn("v1", "s2", "u2", "Do you ship to Canada?", "Yes, in five days.", (), "thumbs_up"),
    Turn("v1", "s3", "u2", "上个月华东的销售额是多少?", "42 万元。", _SALES),
    Turn("v1", "s4", "u3", "I want my money back for order 17", "A colleague will help you.", _PERSON),
    Turn("v2", "s5", "u4", "怎么修改我的收货地址?", "抱歉,我不明白。"),
    Turn("v2", "s5", "u4", "怎么修改我的收货地址?", "抱歉,我不明白。", (), "thumbs_down"),
    Turn("v2", "s6", "u5", "I want my money back for order 17", "A colleague will help you.", _PERSON),
    Turn("v2", "s7", "u6", "Where is my parcel?", None),
    Turn("v2", "s8", "u7", "上个月华东的销售额是多少?", "42 万元。", _SALES, "correction"),
]


def history_of(turn, turns=TURNS):
    """The messages that the agent is given, up to and with this turn's question."""
    place = next(index for index, each in enumerate(turns) if each is turn)
    messages = []
    for each in turns[:place]:
        if each.session_id == turn.session_id:
            messages += [{"role": "user", "content": each.question}, {"role": "assistant", "content": each.answer}]
    return [*messages, {"role": "user", "content": turn.question}]


def plain_events(agent, turns=TURNS):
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
        for number, turn in enumerate(turns)
    ]


def send_reactions(service, agent, turn_ids, turns=TURNS):
    """`turn_ids` are those of `turns`, in order. The feedback names nothing else."""
    events = [
        {"type": "feedback", "agent": agent, "time": time.time(), "turn_id": turn_id, "kind": turn.reaction}
        for turn, turn_id in zip(turns, turn_ids, strict=True)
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
    assert_reports_agree(found, wanted, without)


def assert_reports_agree(found, wanted, without=()):
    assert (found["arms"], found["verdict"]) == (wanted["arms"], wanted["verdict"])
    for name in wanted["metrics"].keys() - set(without):
        values = [[report["metrics"][name][key] for key in ("control", "canary")] for report in (found, wanted)]
        assert all(values[0]) if name.startswith("latency") else values[0] == pytest.approx(values[1]), (name, values)
