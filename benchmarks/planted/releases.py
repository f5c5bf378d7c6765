"""Simulates a release whose canary has at most one fault, among 20 tools, 12 errors and 28 segments."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.calibration.traffic import noise, pareto_counts
from canaryloop.analysis.statistics.arrays import Indexes

TOOLS = [f"tool_{letter}" for letter in "abcdefghijklmnopqrst"]
ERRORS = [f"fault {letter} in step #" for letter in "abcdefghijkl"]
SCENARIOS = [f"scenario_{letter}" for letter in "abcdefgh"]
ROLES = ["analyst", "manager", "admin", "guest"]
MODELS = ["small", "medium", "large", "dear"]
ATTRIBUTES = {"region": list("abcdef"), "plan": ["free", "team", "firm"], "client": ["web", "ios", "android", "api"]}
SHARE = 0.2
SECONDS_APART = 10

_SCENARIO_SHARES = np.array([0.25, 0.2, 0.15, 0.12, 0.1, 0.08, 0.06, 0.04])
_MODEL_PRICES = np.array([1, 1.2, 1.5, 4]) * 1e-6
_ROBOTS, _ROBOT_SHARE = 3, 0.15


class Fault(NamedTuple):
    label: str
    kind: str | None
    """The kind of the cause that should come first, if any should."""


FAULTS = {
    "tool": Fault("A tool fails 26% of its calls, against 2%", "tool"),
    "tool_dropped": Fault("A tool that helps loses 70% of its calls", "tool"),
    "tool_loop": Fault("A tool is called five times over in a third of its sessions, which then fail more", "tool"),
    "tool_slow": Fault("A tool takes ten times as long", "tool"),
    "error": Fault("One error ends 6% more of the turns", "error"),
    "scenario": Fault("One scenario loses 35% of its completions", "scenario"),
    "user_role": Fault("One role loses 35% of its completions", "user_role"),
    "model": Fault("One model loses 35% of its completions", "model"),
    "attribute": Fault("One region loses 35% of its completions", "attribute"),
    "model_slow": Fault("One model takes twice as long", "model"),
    "turns": Fault("Sessions take 40% more turns", "turns"),
    "tokens": Fault("Turns use 40% more tokens", "tokens"),
    "cache": Fault("The cache serves 10% of the input, against 60%", "cache"),
    "model_dear": Fault("A fifth of the sessions move to a dearer model", "model"),
    "none": Fault("Identical versions", None),
    "robots": Fault("Identical, and three users who often fail make 15% of the sessions", None),
    "by_session": Fault("Identical, with those three users, and routed by session", None),
    "ramp": Fault("Identical, and a tool fails on both versions while the share ramps from 5% to 50%", None),
    "everywhere": Fault("All sessions lose 12% of their completions, with no cause to find", None),
}

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Release:
    """Sessions in the order of time, their turns in the same order, and those turns' calls."""

    sessions: Columns
    turns: Columns
    calls: Columns
    culprit: str
    """The value of the cause that was planted."""

    def first(self, count: int) -> "Release":
        turns = int(np.searchsorted(self.turns["session"], count))
        ends = ((self.sessions, count), (self.turns, turns), (self.calls, np.searchsorted(self.calls["turn"], turns)))
        sessions, kept, calls = ({name: column[:end] for name, column in table.items()} for table, end in ends)
        return Release(sessions, kept, calls, self.culprit)


def simulate(fault: str, size: int, seed: int) -> Release:
    """Return a release of `size` sessions. Which tool, error or segment is at fault depends on the seed."""
    random = np.random.default_rng([seed, list(FAULTS).index(fault)])
    # Each of the first 16 tools mostly serves one scenario, and the last four serve all.
    tool, error, place = random.choice([0, 1, 2, 3, 4, 5, 16, 17]), random.integers(12), random.integers(3)
    sessions = _sessions(random, fault, size)
    faulty = {name: sessions["canary"] & (name == fault) for name in FAULTS}
    sessions["model"][faulty["model_dear"] & (random.random(size) < 0.2)] = 3
    turns = _turns(random, sessions, faulty, error, place)
    calls, looping = _calls(random, sessions, turns, faulty, tool, is_ramp=fault == "ramp")
    of_call = turns["session"][calls["turn"]]
    turns["latency_ms"] += np.bincount(calls["turn"], calls["ms"], turns["session"].size)

    def has(rows: Indexes) -> np.ndarray:
        return np.bincount(rows, minlength=size) > 0

    sessions["call_failed"] = has(of_call[calls["error"] > 0])
    chance = sessions["ease"] * np.linspace(1, 0.8, 8)[sessions["scenario"]]
    chance *= np.where(sessions["call_failed"], 0.5, 1) * np.where(has(turns["session"][turns["error"] > 0]), 0.5, 1)
    chance *= np.where(has(of_call[calls["tool"] == 19]), 1, 0.6 if fault == "tool_dropped" else 1)
    chance *= np.where(looping, 0.3, 1) * np.where(faulty["everywhere"], 0.88, 1)
    fields = {"scenario": "scenario", "user_role": "user_role", "model": "model", "attribute": "region"}
    for name, column in fields.items():
        chance *= np.where(faulty[name] & (sessions[column] == place), 0.65, 1)
    sessions["completed"] = random.random(size) < chance
    sessions["cost_usd"] = np.bincount(turns["session"], turns["cost_usd"])
    sessions["steps"] = np.bincount(of_call, minlength=size)
    culprits = {"tool_dropped": TOOLS[19], "error": ERRORS[error], "scenario": SCENARIOS[place], "model_dear": "dear"}
    culprits |= {"user_role": ROLES[place], "attribute": ATTRIBUTES["region"][place]}
    culprits |= dict.fromkeys(("model", "model_slow"), MODELS[place])
    return Release(sessions, turns, calls, culprits.get(fault, TOOLS[tool] if fault.startswith("tool") else fault))


def _sessions(random: np.random.Generator, fault: str, size: int) -> Columns:
    """Users have a heavy tail of sessions, and come back soon after they first came."""
    user = np.repeat(np.arange(size), pareto_counts(random, size))[:size] + _ROBOTS
    user = user[np.argsort(np.arange(size) + random.exponential(300, size))]
    people = size + _ROBOTS
    ease = random.beta(3.4, 0.6, people)
    if fault in ("robots", "by_session"):
        user = np.where(random.random(size) < _ROBOT_SHARE, random.integers(_ROBOTS, size=size), user)
        ease[:_ROBOTS] = 0.2
    draw = random.random(size) if fault == "by_session" else random.random(people)[user]
    share = np.array([0.05, 0.25, 0.5])[np.arange(size) * 3 // size] if fault == "ramp" else SHARE
    habit = random.choice(8, people, p=_SCENARIO_SHARES)[user]
    return {
        "user": user,
        "second": np.arange(size) * SECONDS_APART,
        "canary": draw < share,
        "ease": ease[user],
        "wordiness": noise(random, 0.4, people)[user],
        "scenario": np.where(random.random(size) < 0.5, habit, random.choice(8, size, p=_SCENARIO_SHARES)),
        "user_role": random.choice(4, people, p=[0.4, 0.3, 0.2, 0.1])[user],
        "model": random.choice(3, size, p=[0.45, 0.35, 0.2]),
    } | {name: random.integers(len(values), size=people)[user] for name, values in ATTRIBUTES.items()}


def _turns(random: np.random.Generator, sessions: Columns, faulty: Columns, error: int, place: int) -> Columns:
    sessions["turn_count"] = 1 + random.poisson(np.where(faulty["turns"], 1.8, 1))
    session = np.repeat(np.arange(sessions["user"].size), sessions["turn_count"])
    size, model = session.size, sessions["model"][session]
    scale = sessions["wordiness"][session] * np.where(faulty["tokens"][session], 1.4, 1)
    scale *= np.linspace(0.7, 1.8, 8)[sessions["scenario"][session]]
    sent, output = (np.ceil(mean * scale * noise(random, 0.5, size)) for mean in (4000, 300))
    cached = np.floor(sent * 0.8 * (random.random(size) < np.where(faulty["cache"][session], 0.125, 0.75)))
    errors = np.where(random.random(size) < 0.01, random.integers(1, 13, size), 0)
    slowed = faulty["model_slow"][session] & (model == place)
    return {
        "session": session,
        "error": np.where(faulty["error"][session] & (random.random(size) < 0.06), error + 1, errors),
        "latency_ms": (1200 + 200 * np.minimum(model, 2)) * noise(random, 0.5, size) * np.where(slowed, 2, 1),
        "input_tokens": sent,
        "cached_input_tokens": cached,
        "output_tokens": output,
        "cost_usd": (sent - 0.9 * cached + 5 * output) * _MODEL_PRICES[model],
    }


def _calls(
    random: np.random.Generator, sessions: Columns, turns: Columns, faulty: Columns, culprit: int, *, is_ramp: bool
) -> tuple[Columns, np.ndarray]:
    """Return the calls, and a mask of the sessions in which a tool loops."""
    turn = np.repeat(np.arange(turns["session"].size), random.poisson(1.5, turns["session"].size))
    session, size = turns["session"][turn], turn.size
    own = 2 * sessions["scenario"][session] + random.integers(2, size=size)
    tool = np.where(random.random(size) < 0.5, own, random.choice([16, 17, 18, 19], size, p=[0.2, 0.2, 0.1, 0.5]))
    prone = faulty["tool_loop"] & (random.random(sessions["user"].size) < 1 / 3)
    loops = prone[session] & (tool == culprit)
    looping = np.bincount(session[loops], minlength=prone.size) > 0
    dropped = faulty["tool_dropped"][session] & (tool == 19) & (random.random(size) < 0.7)
    turn, session, tool = (np.repeat(each, np.where(loops, 5, ~dropped)) for each in (turn, session, tool))
    size, outage = turn.size, is_ramp & (session > prone.size * 2 / 3)
    is_robot = (sessions["user"][session] < _ROBOTS) & (tool == culprit)
    errors = np.where(random.random(size) < 0.02, random.integers(1, 13, size), 0)
    broken = (tool == culprit) & (faulty["tool"][session] | outage | is_robot) & (random.random(size) < 0.245)
    slowed = faulty["tool_slow"][session] & (tool == culprit)
    milliseconds = (200 + 100 * (tool % 4)) * noise(random, 0.6, size) * np.where(slowed, 10, 1)
    return {"turn": turn, "tool": tool, "error": np.where(broken, tool % 12 + 1, errors), "ms": milliseconds}, looping
