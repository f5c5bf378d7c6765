"""A report's plain values, counted from the events in the slowest and most literal way.

It follows the definitions and shares no code with the analysis, only the text rules and the price library.
Events are dicts as `tests.analysis.given` builds them.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction

import pyarrow as pa
from genai_prices import Usage, calc_price

from canaryloop.language.non_answers.detect import find_non_answers
from canaryloop.language.pushback.detect import find_pushback
from canaryloop.language.reasks.detect import is_reask
from canaryloop.language.sql import share_no_table

VOTES = ("thumbs_up", "thumbs_down", "retract")


@dataclass
class Session:
    """`marks` holds (kind, position of the turn) for each standing vote, correction, signal and complaint."""

    turns: list
    user: str | None
    outcome: bool | None = None
    marks: set = field(default_factory=set)
    scores: dict = field(default_factory=lambda: defaultdict(list))

    @property
    def calls(self):
        return [call for turn in self.turns for call in calls_of(turn)]

    def has(self, *kinds):
        return any(kind in kinds for kind, _ in self.marks)

    def has_since(self, first, *kinds):
        return any(kind in kinds and place >= first for kind, place in self.marks)

    def sent(self, name):
        return any(name in turn for turn in self.turns)


class Recount:
    def __init__(self, events, agent, settings):
        self.settings = settings
        self.events = distinct(event for event in events if event["agent"] == agent)
        self.turns = winners(self.sent("turn"), lambda turn: (turn["session_id"], turn["turn_id"]))
        self.sessions = {}
        for session_id in {turn["session_id"] for turn in self.turns}:
            turns = sorted((turn for turn in self.turns if turn["session_id"] == session_id), key=turn_order)
            self.sessions[session_id] = Session(turns, next(filter(None, map(self.user_of, turns)), None))
        self._attach()

    def sent(self, type_name, *kinds):
        return [event for event in self.events if event["type"] == type_name and (not kinds or event["kind"] in kinds)]

    def user_of(self, event):
        user = event.get("user_id")
        return user if user and user.lower() not in map(str.lower, self.settings.anonymous_users) else None

    def turn_of(self, event):
        """The turn that an event lands on, or None for an orphan."""
        session_id, turn_id = event.get("session_id"), event.get("turn_id")
        if turn_id:
            found = [t for t in self.turns if t["turn_id"] == turn_id and session_id in (None, t["session_id"])]
            return found[0] if len(found) == 1 else None
        if session_id:
            return self.sessions[session_id].turns[-1] if session_id in self.sessions else None
        user, earliest = self.user_of(event), event["time"] - timedelta(minutes=10)
        near = [t for t in self.turns if user and self.user_of(t) == user and earliest <= t["time"] <= event["time"]]
        last = max(near, key=lambda turn: (turn["time"], turn["session_id"], turn_order(turn)), default=None)
        return None if last is None or share_no_table(last.get("sql", ""), event.get("text", "")) else last

    def session_of(self, event):
        return self.sessions[self.turn_of(event)["session_id"]]

    def target_of(self, event):
        return self.turn_of(event)["session_id"], event.get("turn_id")

    def _attach(self):
        def landed(events):
            return [event for event in events if self.turn_of(event)]

        def voter_and_target(vote):
            return self.user_of(vote) or self.session_of(vote).user, self.target_of(vote)

        votes = winners(landed(self.sent("feedback", *VOTES)), voter_and_target)
        for event in votes + landed(self.sent("feedback", "correction") + self.sent("signal")):
            session = self.session_of(event)
            session.marks.add((event["kind"], session.turns.index(self.turn_of(event))))
        for event in landed(winners(self.sent("outcome"), lambda outcome: outcome["session_id"])):
            self.session_of(event).outcome = event["completed"]
        with_id = [score for score in self.sent("score") if score.get("score_id")]
        without_id = [score for score in self.sent("score") if not score.get("score_id")]
        scores = landed(winners(with_id, lambda score: score["score_id"]))
        scores += winners(landed(without_id), lambda score: (score["name"], self.target_of(score)))
        for score in scores:
            if score["value"] is not None:
                self.session_of(score).scores[score["name"]].append(score["value"])
        for session in self.sessions.values():
            self._read(session)

    def _read(self, session):
        previous = None
        for place, turn in enumerate(session.turns):
            question = turn.get("question")
            if turn.get("error"):
                session.marks.add(("error", place))
            elif not self.calls_for_human(turn) and says_nothing(turn):
                session.marks.add(("non_answer", place))
            if not question:
                continue
            if previous is not None and find_pushback(pa.array([question]))[0]:
                session.marks |= {("pushback", place - 1), ("complaint", place)}
                continue
            if previous is not None and is_reask(session.turns[previous]["question"], question):
                session.marks |= {("reask", previous), ("repeats", place)}
            previous = place

    def calls_for_human(self, turn):
        return any(call["name"] in self.settings.handoff_tools for call in calls_of(turn))

    def orphans(self):
        return sum(event["type"] != "turn" and self.turn_of(event) is None for event in self.events)

    def exempt(self, session):
        return any(turn.get("scenario") in self.settings.handoff_exempt_scenarios for turn in session.turns)

    def handed_off(self, session):
        return session.has("handoff") or any(map(self.calls_for_human, session.turns))

    def completed(self, session):
        return not self.failure_signs(session) if session.outcome is None else session.outcome

    def failure_signs(self, session):
        last = ending = len(session.turns) - 1
        asked = [place for place, turn in enumerate(session.turns) if turn.get("question")]
        unresolved = bool(asked) and ("complaint", asked[-1]) in session.marks
        if unresolved:
            ending = max(place for place in asked if ("complaint", place) not in session.marks)
        approved = session.has_since(last, "copy", "thumbs_up")
        asked_again = session.has_since(ending, "repeats") or session.has_since(ending - 1, "reask")
        signs = {
            "handoff": self.handed_off(session) and not self.exempt(session),
            "manual_query": session.has("manual_query"),
            "reask": asked_again and not approved,
            "pushback": unresolved and not approved,
        }
        for kind in ("error", "thumbs_down", "correction"):
            signs[kind] = session.has_since(last if approved else ending, kind)
        return {kind for kind, shown in signs.items() if shown}

    def facts(self, session_id):
        """Return what the session's row holds that no report shows as it is."""
        session = self.sessions[session_id]
        revisions = [turn for turn in self.sent("turn") if turn["session_id"] == session_id]
        with_tokens = [turn for turn in session.turns if {"input_tokens", "output_tokens"} & turn.keys()]
        return {
            "pushback": session.has("pushback"),
            "non_answer": session.has("non_answer"),
            "asked": any(turn.get("question") for turn in session.turns),
            "answered": session.sent("answer"),
            "tools_sent": session.sent("tools"),
            "unpriced": any(turn_cost(turn, self.settings.prices) is None for turn in with_tokens),
            "users": len(set(filter(None, map(self.user_of, revisions)))),
            "failure_signs": self.failure_signs(session),
        }

    def cost(self, session):
        usage = {"cost_usd", "input_tokens", "output_tokens"}
        counted = [turn for turn in session.turns if usage & turn.keys() or not turn.get("error")]
        costs = [turn_cost(turn, self.settings.prices) for turn in counted]
        return None if None in costs or not costs else sum(costs)

    def split(self, version, now):
        """The version's mature sessions, its other sessions, and its turns."""
        cutoff = now - timedelta(minutes=self.settings.maturity_minutes)
        began = [session for session in self.sessions.values() if session.turns[0]["version"] == version]
        return (
            [session for session in began if session.turns[0]["time"] <= cutoff],
            [session for session in began if session.turns[0]["time"] > cutoff],
            [turn for turn in self.turns if turn["version"] == version],
        )

    def arm(self, version, now):
        sessions, immature, turns = self.split(version, now)
        return {
            "users": len({s.user for s in sessions if s.user}) + sum(s.user is None for s in sessions),
            "sessions": len(sessions),
            "turns": len(turns),
            "immature_sessions": len(immature),
            "unknown_cost_share": mean(self.cost(session) is None for session in sessions),
        }

    def metrics(self, version, now):
        sessions, _, turns = self.split(version, now)
        priced = [session for session in sessions if self.cost(session) is not None]
        latencies = sorted(turn["latency_ms"] for turn in turns if "latency_ms" in turn)
        values = {
            "completion": mean(map(self.completed, sessions)),
            "handoff": mean(self.handed_off(session) for session in sessions if not self.exempt(session)),
            "cost": mean(map(self.cost, priced)),
            "latency_p95": nearest_rank(latencies, 95),
            "latency_p50": nearest_rank(latencies, 50),
            "error": mean(bool(turn.get("error")) for turn in turns),
            "steps": mean(len(session.calls) for session in sessions),
            "repeated_calls": mean(repeat for session in sessions for repeat in repeats(session.calls)),
            "recovery": mean(self.completed(s) for s in sessions if any(call.get("error") for call in s.calls)),
            "cost_per_completion": ratio(sum(map(self.cost, priced)), sum(map(self.completed, priced))),
            "feedback_coverage": mean(s.has("thumbs_up", "thumbs_down", "correction") for s in sessions),
            "tool_error": mean(any(call.get("error") for call in session.calls) for session in sessions),
            "declared_completion": mean(s.outcome for s in sessions if s.outcome is not None),
            "approval": mean(not s.has("thumbs_down") for s in sessions if s.has("thumbs_up", "thumbs_down")),
            "declared_outcomes": mean(session.outcome is not None for session in sessions),
        }
        for kind in (
            "thumbs_up",
            "thumbs_down",
            "correction",
            "reask",
            "copy",
            "manual_query",
            "pushback",
            "non_answer",
        ):
            values[kind] = mean(session.has(kind) for session in sessions)
        for name in {score["name"] for score in self.sent("score")}:
            values[f"score:{name}"] = mean(mean(s.scores[name]) for s in sessions if s.scores[name])
        return values | dict.fromkeys(self.unmeasured())

    def unmeasured(self):
        turns = self.sent("turn")
        handoff = self.sent("signal", "handoff") or any(map(self.calls_for_human, turns))
        pushback = any(session.has("pushback") for session in self.sessions.values())
        completion = handoff or pushback or self.sent("outcome") or self.sent("feedback") or self.sent("signal")
        tools = any("tools" in turn for turn in turns)
        measured = {
            "completion": completion,
            "cost_per_completion": completion,
            "recovery": completion,
            "handoff": handoff,
            "error": any("error" in turn for turn in turns),
            "steps": tools,
            "tool_error": tools,
            "pushback": any(turn.get("question") for turn in turns),
            "non_answer": any("answer" in turn for turn in turns),
            "approval": self.sent("feedback", "thumbs_up"),
            "reask": self.sent("signal", "reask") or any(turn.get("question") for turn in turns),
            "feedback_coverage": self.sent("feedback"),
            "declared_outcomes": self.sent("outcome"),
            **{kind: self.sent("feedback", kind) for kind in ("thumbs_up", "thumbs_down", "correction")},
            **{kind: self.sent("signal", kind) for kind in ("copy", "manual_query")},
        }
        return [key for key, seen in measured.items() if not seen]


def distinct(events):
    """An empty field, other than an answer, is the same as one that was not sent."""

    def filled(event):
        return repr(sorted((name, value) for name, value in event.items() if value != "" or name == "answer"))

    return list({filled(event): event for event in events}.values())


def says_nothing(turn):
    return find_non_answers(pa.array([turn["answer"]]))[0] if "answer" in turn else bool(turn.get("question"))


def winners(events, identity):
    """The standing event of each identity. A tie is for the store's hash to decide, so it cannot be recounted."""
    rivals = defaultdict(list)
    for event in events:
        rivals[identity(event)].append(event)
    standing = []
    for group in rivals.values():
        best = max(map(precedence, group))
        leaders = [event for event in group if precedence(event) == best]
        assert len(leaders) == 1, f"These tie: {leaders}"
        standing += leaders
    return standing


def precedence(event):
    return event.get("revision", 0), event["time"]


def turn_order(turn):
    return turn["time"], len(turn["turn_id"]), turn["turn_id"]


def calls_of(turn):
    return [{"name": call} if isinstance(call, str) else call for call in turn.get("tools", ())]


def repeats(calls):
    made = [(call["name"], call["args"]) for call in calls if call.get("args") is not None]
    return [call in made[:place] for place, call in enumerate(made)]


def turn_cost(turn, prices):
    counts = [turn[name] for name in ("input_tokens", "output_tokens") if name in turn]
    zero_usage = counts and not any(counts) and not turn.get("error")
    if "cost_usd" in turn and not (zero_usage and turn["cost_usd"] == 0 and "model" in turn):
        return turn["cost_usd"]
    if not {"model", "input_tokens", "output_tokens"} <= turn.keys() or zero_usage:
        return None
    if 0 in counts and "answer" in turn and not turn.get("error"):
        return None
    read, cached, written = turn["input_tokens"], turn.get("cached_input_tokens", 0), turn["output_tokens"]
    if price := prices.get(turn["model"]):
        cached_price = price.input if price.cached_input is None else price.cached_input
        return ((read - cached) * price.input + cached * cached_price + written * price.output) / 1e6
    usage = Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=written)
    try:
        return float(calc_price(usage, turn["model"], genai_request_timestamp=turn["time"]).total_price)
    except LookupError:
        return None


def nearest_rank(ordered, percent):
    return ordered[math.ceil(Fraction(percent, 100) * len(ordered)) - 1] if ordered else None


def mean(values):
    values = list(values)
    return ratio(sum(values), len(values))


def ratio(part, whole):
    return part / whole if whole else None
