"""One simulated session: what a user asks, how the agent does, and how the user reacts."""

from dataclasses import dataclass
from datetime import datetime
from random import Random
from typing import Any

from canaryloop.signals import MANUAL_QUERY
from canaryloop.simulation import topics as words
from canaryloop.simulation.releases import Release, ToolFault, Version
from canaryloop.simulation.topics import Pair, draw_slots, true_figures, vary_slots

Fields = dict[str, Any]

_HARD_TOPIC_SHARE = 0.05
_HARD_TOPIC_WRONG_ANSWER_RATE = 0.65
_MOST_TURNS = 6
# Of the answers that do not help, and of the users who then try again in other words.
_NON_ANSWER_SHARE, _PUSHBACK_SHARE = 0.2, 0.4


@dataclass(frozen=True, kw_only=True)
class User:
    user_id: str
    version: Version
    language: int
    role: str
    channel: str
    # Factors around 1 that a user keeps, which makes their sessions alike.
    difficulty: float
    prompt_size: float


def simulate_session(
    random: Random, release: Release, user: User, session_id: str, began: datetime
) -> list[tuple[float, Fields]]:
    """Return a session's events in order, each with the seconds since the start in place of a `time`."""
    session = _Session(random, release, user, session_id, began)
    session.play()
    return session.events


class _Session:
    def __init__(self, random: Random, release: Release, user: User, session_id: str, began: datetime) -> None:
        self.random, self.release, self.user, self.session_id = random, release, user, session_id
        self.hard = self._chance(_HARD_TOPIC_SHARE)
        self.topic = random.choice(release.hard_topics if self.hard else release.topics)
        faults = (
            each for each in user.version.tool_faults if not each.during or each.during[0] <= began < each.during[1]
        )
        self.fault = next((each for each in faults if each.tool == self.topic.tool), ToolFault(tool=self.topic.tool))
        self.slots = draw_slots(random, user.language)
        # Wording has a generator of its own, so that a change to it changes no session's course.
        self.wording = Random(f"{session_id} {self.slots}")
        self.events: list[tuple[float, Fields]] = []
        self.seconds = 0.0
        self.turns = 0

    def play(self) -> None:
        question: Pair | None = self.topic.question
        while question:
            helped = self._ask(question)
            question = self._react_to_help() if helped else self._react_to_failure(question)
        if self._chance(0.9):
            self._emit("outcome", session_id=self.session_id, completed=helped)

    def _ask(self, question: Pair) -> bool:
        """Play one turn, and tell whether its answer was right."""
        topic, version = self.topic, self.user.version
        call = {"name": topic.tool, "args": {name: self._fill(value) for name, value in topic.arguments.items()}}
        calls: list[Fields] = []
        if broken := bool(self.fault.failure_rate) and self._chance(self.fault.failure_rate):
            calls.append(call | {"error": self._fill(self.fault.error)})
        elif self._chance(version.tool_failure_rate):
            calls.append(call | {"error": self.random.choice(words.TOOL_ERRORS)})
        failed = broken or (bool(calls) and self._chance(0.5))
        calls.append(calls[0] if failed else call | {"result": self._fill(topic.result)})

        details: Fields = {"sql": self._fill(topic.sql)} if topic.sql else {}
        if topic.evidence:
            details["evidence"] = [self._say(topic.evidence)]
        if failed:
            details["error"] = f"{topic.tool}: {calls[0]['error']}"
        self._turn(question, words.APOLOGY if failed else topic.answer, calls, details)

        wrong_rate = _HARD_TOPIC_WRONG_ANSWER_RATE if self.hard else version.wrong_answer_rate * self.user.difficulty
        helped = not failed and not self._chance(wrong_rate)
        if not helped and not failed and self.wording.random() < _NON_ANSWER_SHARE:
            _, turn = self.events[-1]
            turn["answer"] = self._say(self.wording.choice(words.NON_ANSWERS))
        if self._chance(0.15):
            value = self.random.betavariate(9, 1.5) if helped else self.random.betavariate(3, 4)
            self._emit("score", **self._target(), name="groundedness", value=round(value, 2))
        return helped

    def _react_to_help(self) -> Pair | None:
        """Give any feedback, and return the next question if there is one."""
        if self._chance(0.01):
            self._feedback("thumbs_down")
            self._feedback("retract")
        elif self._chance(0.12):
            self._feedback("thumbs_up")
        if self._chance(0.18):
            self._emit("signal", **self._target(), kind="copy")
        if self.topic.follow_up is None or self.turns >= _MOST_TURNS or self._chance(0.7):
            return None
        self.slots = vary_slots(self.random, self.user.language, self.slots, self.topic.follow_up_slot)
        return self.topic.follow_up

    def _react_to_failure(self, question: Pair) -> Pair | None:
        """Give any feedback, then ask again or give up."""
        if self._chance(0.3):
            self._feedback("thumbs_down", text=self._say(self.random.choice(words.COMPLAINTS)))
        if self._chance(0.12):
            opening = self._say(self.random.choice(words.CORRECTION_OPENINGS))
            self._feedback("correction", text=opening + self._say(self.topic.correction))
        if self.turns < _MOST_TURNS and self._chance(0.35):
            if self._chance(0.75):
                pushes_back = self.wording.random() < _PUSHBACK_SHARE
                return self.wording.choice(words.PUSHBACK) if pushes_back else self.topic.other_words
            self._emit("signal", **self._target(), kind="reask")
            return question
        if self._chance(self.release.handoff_rate):
            self._hand_off()
        elif self.topic.manual_sql and self._chance(0.5):
            # The SQL console knows the user, and nothing of the session.
            self.seconds += self.random.uniform(30, 300)
            query = self._fill(self.topic.manual_sql)
            self._emit("signal", user_id=self.user.user_id, kind=MANUAL_QUERY, text=query)
        return None

    def _hand_off(self) -> None:
        if tool := self.release.handoff_tool:
            call = {"name": tool, "args": {"queue": self.topic.scenario}, "result": "queued"}
            self._turn(words.ASK_FOR_PERSON, words.HANDING_OFF, [call], {})
        else:
            self._emit("signal", session_id=self.session_id, kind="handoff")

    def _turn(self, question: Pair, answer: Pair, calls: list[Fields], details: Fields) -> None:
        random, user = self.random, self.user
        self.turns += 1
        latency_ms = round(user.version.median_latency_ms * len(calls) ** 0.5 * random.lognormvariate(0, 0.35))
        if self.release.times_tools:
            usual_ms = 0.25 * latency_ms / len(calls)
            extra = [
                self.fault.extra_ms * random.lognormvariate(0, 0.3) * (each["name"] == self.fault.tool)
                for each in calls
            ]
            calls = [each | {"latency_ms": round(usual_ms + ms)} for each, ms in zip(calls, extra, strict=True)]
            latency_ms += round(sum(extra))
        prompt_tokens = (1200 + 300 * self.turns) * len(calls) * user.prompt_size * random.lognormvariate(0, 0.25)
        if self.turns > 1:
            details = details | {"cached_input_tokens": round(prompt_tokens * 0.6)}
        self._emit(
            "turn",
            version=user.version.name,
            **self._target(),
            user_id=user.user_id,
            question=self._say(question),
            answer=self._say(answer),
            latency_ms=latency_ms,
            model=user.version.model,
            input_tokens=round(prompt_tokens),
            output_tokens=round(140 * random.lognormvariate(0, 0.4)),
            tools=calls,
            **details,
            scenario=self.topic.scenario,
            user_role=user.role,
            attributes={"simulated": "true", "channel": user.channel},
        )
        self.seconds += latency_ms / 1000

    def _feedback(self, kind: str, **fields: Any) -> None:
        # The app's vote buttons know only the message that they sit under.
        target = {"turn_id": self._target()["turn_id"]} if self.user.channel == "app" else self._target()
        self._emit("feedback", **target, kind=kind, **fields)

    def _emit(self, event_type: str, **fields: Any) -> None:
        self.events.append((self.seconds, {"type": event_type, "agent": self.release.agent, **fields}))
        self.seconds += self.random.uniform(2, 25)

    def _target(self) -> dict[str, str]:
        return {"session_id": self.session_id, "turn_id": f"{self.session_id}-{self.turns}"}

    def _say(self, pair: Pair) -> str:
        return self._fill(pair[self.user.language])

    def _fill(self, template: str) -> str:
        return template.format_map(self.slots | true_figures(self.slots))

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability
