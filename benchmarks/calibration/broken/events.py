"""Sends simulated sessions as events, and asks for the verdict as a rollout with default settings would."""

import random
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from benchmarks.calibration.broken.traffic import SCENARIOS, Traffic
from benchmarks.calibration.product import START, VERSIONS, send
from benchmarks.calibration.traffic import MEAN_COST
from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.comparison.report import Verdict
from canaryloop.settings import Settings
from canaryloop.store.database import Store

# By language. These were written apart from the rules that read them, and a run draws only a few of each kind.
_QUESTIONS = (
    ("Where is my order {}?", "How much was invoice {}?", "Can I still return item {}?", "When does flight {} land?"),
    ("订单{}到哪了？", "发票{}的金额是多少？", "商品{}还能退吗？", "航班{}几点到？"),
)
_FOLLOW_UPS = (
    ("Thanks!", "And what about last month?", "No, that's all.", "Find me another one", "Is the address wrong on it?"),
    ("好的，谢谢", "那上个月呢？", "不用了", "换一个看看", "地址填得对不对？"),
)
_ANSWERS = (
    ("It left the warehouse on Monday.", "The total was $41.50.", "Yes, until Friday.", "I found it: 18:05, gate 4."),
    ("周一已经从仓库发出。", "金额是41.5元。", "可以，周五之前都能退。", "查到了：18:05到达。"),
)
_PUSHBACK = (
    (
        "no, that's wrong",
        "That is not what I asked.",
        "thats incorrect, check again",
        "You misunderstood me",
        "Wrong order. I meant the other one",
        "This doesn't answer my question",
        "no no, that can't be right",
        "you're not listening to me",
    ),
    (
        "不对",
        "不对，这不是我问的",
        "你搞错了",
        "答非所问",
        "错了，再查一下",
        "我问的不是这个",
        "你没理解我的意思",
        "说的啥啊",
    ),
)
_NON_ANSWERS = (
    (
        "",
        "I'm sorry, but I can't help with that.",
        "I couldn't find any information about that.",
        "Unfortunately I am unable to answer this question.",
        "No results were found.",
        "I don't know.",
        "That's outside of what I can do here.",
    ),
    (
        "",
        "抱歉，我无法回答这个问题。",
        "没有找到相关信息。",
        "对不起，暂时查询不到。",
        "这个问题我不清楚。",
        "很抱歉，帮不了您。",
    ),
)
_WORDINGS_PER_RUN = 3
_FOLLOW_UP_SHARE = 0.3


def verdicts(store: Store, traffic: Traffic, looks: list[int], agent: str) -> Iterator[Verdict]:
    """Yield the verdict at the time when the sessions that began before each of these seconds are mature."""
    settings, writer, sent = Settings(), _Writer(traffic, agent), 0
    question, maturity = Question(agent, *VERSIONS, Options(since=START)), timedelta(minutes=settings.maturity_minutes)
    for second in looks:
        now = START + timedelta(seconds=second) + maturity
        count = int(np.searchsorted(traffic.second, (now - START).total_seconds()))
        send(store, settings, [event for row in range(sent, count) for event in writer.events(row)], now)
        sent = count
        yield assess(store, settings, question, now).verdict


class _Writer:
    def __init__(self, traffic: Traffic, agent: str) -> None:
        self._traffic, self._agent, self._random = traffic, agent, random.Random(agent)
        self._texts = traffic.sends("texts")
        self._pushback, self._non_answers = (
            [self._random.sample(wordings, _WORDINGS_PER_RUN) for wordings in kind]
            for kind in (_PUSHBACK, _NON_ANSWERS)
        )

    def events(self, row: int) -> Iterator[dict[str, Any]]:
        traffic, world = self._traffic, self._traffic.world
        has, on_host = {name: bool(flags[row]) for name, flags in traffic.has.items()}, traffic.on_host[row]
        time = START + timedelta(seconds=int(traffic.second[row]), hours=world.host_clock_hours * int(on_host))
        session = (on_host and world.host_session_id) or f"s{row}"
        common = {"agent": self._agent, "session_id": session, "time": time}
        turn = common | {
            "type": "turn",
            "user_id": f"u{traffic.user[row]}",
            "version": VERSIONS[int(traffic.canary[row])],
            "scenario": SCENARIOS[traffic.scenario[row]],
            "latency_ms": float(traffic.latency[row]),
        }
        texts = self._conversation(row, has) if self._texts[row] else [{}]
        for number, text in enumerate(texts):
            later = {"turn_id": f"{row}.{number}", "time": time + timedelta(seconds=20 * number)}
            yield turn | text | later | self._cost(float(traffic.cost[row]) / len(texts))
        last = common | {"turn_id": f"{row}.{len(texts) - 1}"}
        yield from (last | {"type": "feedback", "kind": kind} for kind in ("thumbs_up", "thumbs_down") if has[kind])
        if has["declared"]:
            yield common | {"type": "outcome", "completed": not has["failure"]}

    def _conversation(self, row: int, has: dict[str, bool]) -> list[dict[str, str]]:
        language, pick = self._traffic.user[row] % 2, self._random.choice
        answers = _ANSWERS[language]
        if has["non_answer"]:
            answers = ("",) if self._traffic.world.empty_answers else self._non_answers[language]
        questions = [pick(_QUESTIONS[language]).format(row)]
        if has["pushback"] or self._random.random() < _FOLLOW_UP_SHARE:
            questions.append(pick(self._pushback[language] if has["pushback"] else _FOLLOW_UPS[language]))
        return [{"question": question, "answer": pick(answers)} for question in questions]

    def _cost(self, usd: float) -> dict[str, Any]:
        if (model := self._traffic.world.model) is None:
            return {"cost_usd": usd}
        return {
            "model": model,
            "input_tokens": round(2000 * usd / MEAN_COST),
            "output_tokens": round(200 * usd / MEAN_COST),
        }
