"""Seeded sets of events that are as awkward as valid events can be. The domains are small, so that things collide."""

from datetime import timedelta

from canaryloop.settings import Price, Settings
from tests.analysis.given import at, feedback, outcome, score, signal, turn

CONTROL, CANARY = "1.10", "灰度 'b\\'"
SETTINGS = Settings(
    handoff_exempt_scenarios=("退款's",),
    prices={"ours\\1": Price(input=2, output=7), "gpt-4o-mini": Price(input=1, output=3, cached_input=0.5)},
)
MIDNIGHT, DAY = 16 * 60, 24 * 60
# Sessions gather about a midnight, the end of a month, and the edge of maturity.
MOMENTS = (MIDNIGHT - 10, MIDNIGHT - 10, MIDNIGHT + 16 * DAY - 5, 20 * DAY - 35)
NOW = at(20 * DAY)
MILLISECOND = 1 / 60_000

GROUPS = 12
AGENTS = ("bi", "问数", "o'brien\\", 'say "{agent:String}" %s')
# "007" is a user as well as a session, and the two are different units.
SESSIONS = ("007", "7", "会话", "it's", 'a\\"b', "a\tb", "z")
PLACEHOLDERS = (None, "", "Anonymous", "游客")
USERS = (*("007", "李's\\") * 3, "u", *PLACEHOLDERS)
QUESTIONS = (
    "What was the revenue of the east region last month?",
    "Show me the revenue of the east region last month",
    "What was the revenue of the west region last month?",
    "上个月华东区的销售额是多少？",
    "上个月华东区销售额多少",
    "yes",
    None,
)
COMPLAINTS = (
    "No, that's wrong.",
    "不对，这不是我问的",
    "That's wrong. What was the revenue of the east region last month?",
)
# The last is cut within a character when it is read.
ANSWERS = (None, "", " ", "I'm sorry, but I can't help with that.", "抱歉，我无法回答这个问题。", "." + "销售额" * 2000)
QUERIES = ("SELECT * FROM orders", "SELECT '\\\\' FROM shop.orders, users", "SELECT 1 FROM 库存", None)
# One is cheaper at night, and one dearer past 200,000 tokens.
MODELS = ("deepseek-chat", "gemini-2.5-pro", "gpt-4o-mini", "ours\\1")
CALLS = (
    "search",
    {"name": "search"},
    {"name": "search", "args": {"q": "华东'"}},
    {"name": "search", "args": {"q": "west"}, "error": "timeout"},
    {"name": "查询", "args": {"q": "west"}, "error": False},
)
KINDS = {
    feedback: ("thumbs_up", "thumbs_down", "retract", "correction"),
    signal: ("copy", "handoff", "reask", "manual_query"),
}
OPTIONAL = ("question", "answer", "latency_ms", "cost", "tools", "transfer", "error", "outcome", "score", "untargeted")


def awkward_events(random, agent, *, ties):
    """One agent's events. With `ties`, rivals may share a revision and a time."""
    writer = _Writer(random, ties)
    events = [_in_group(event, group) for group in range(GROUPS) for event in writer.events()]
    # No revision touches these two, so both versions exist in the end.
    events += [turn("first", version=CONTROL), turn("second", version=CANARY)]
    return [event | {"agent": agent} for event in events]


def _in_group(event, group):
    """Ids collide within a group only, so more groups make more collisions without crowding any one session."""
    ids = ("session_id", "turn_id", "score_id", "user_id")
    return event | {name: f"{event[name]}{group}" for name in ids if event.get(name) not in PLACEHOLDERS}


class _Writer:
    def __init__(self, random, ties):
        self.random, self.pick, self.ties = random, random.choice, ties
        # An agent that never sends some things leaves some metrics unmeasured.
        share = self.pick((0.25, 0.7, 1, 1))
        self.sends = {name for name in (*OPTIONAL, *KINDS[feedback], *KINDS[signal]) if random.random() < share}
        self.ticks = 0

    def events(self):
        self.turns, self.questions = [], self.pick((QUESTIONS, QUESTIONS[:2], QUESTIONS[3:]))
        for session_id in self.random.sample(SESSIONS, self.random.randint(3, len(SESSIONS))):
            self.session(session_id)
        reactions = [event for _ in range(self.random.randint(6, 16)) for event in self.reactions()]
        return self.turns + reactions

    def session(self, session_id):
        start, version, user = self.pick(MOMENTS), self.pick((CONTROL, CANARY)), self.pick(USERS)
        prefix = self.pick(("", f"{session_id}/"))
        for number in self.random.sample(("1", "2", "9", "10"), self.random.randint(1, 3)):
            ranks = set()
            for _ in range(self.pick((1, 1, 2, 3))):
                minute = self.mostly(start, MOMENTS) + self.pick((0, 0, 5, 5 + MILLISECOND, 10))
                revision = self.pick((None, None, 1, 2))
                if self.ties and ranks:
                    revision, minute = next(iter(ranks))
                elif (revision, minute) in ranks:
                    continue
                ranks.add((revision, minute))
                fields = {"version": self.mostly(version, (CONTROL, CANARY, "1.1")), "revision": revision}
                fields |= {"user_id": self.mostly(user, USERS), **self.content()}
                self.turns.append(turn(session_id, prefix + number, minute, **fields))

    def content(self):
        fields = {"sql": self.pick(QUERIES), "scenario": self.mostly(None, ("退款's", "other"))}
        if "question" in self.sends:
            fields["question"] = self.pick(self.mostly(self.questions, (COMPLAINTS,)))
        if "answer" in self.sends:
            fields["answer"] = self.pick(("1,550", self.pick(ANSWERS)))
        if "latency_ms" in self.sends:
            fields["latency_ms"] = self.pick((None, 0, 0.1, 800, self.random.uniform(1, 9000)))
        if "error" in self.sends:
            fields["error"] = self.mostly(self.pick((None, False)), (True, "超时"))
        if "tools" in self.sends and self.random.random() < 0.7:
            fields["tools"] = self.random.choices(CALLS, k=self.pick((0, 1, 3)))
            if "transfer" in self.sends:
                fields["tools"] += self.mostly([], (["转人工"], [{"name": "transfer_to_human_agents"}]))
        if "cost" in self.sends:
            fields |= {
                "cost_usd": self.pick((None, None, 0, 0.1, self.random.random())),
                "model": self.mostly(self.pick(MODELS), (None, "no-such-model")),
                "input_tokens": self.mostly(1000, (None, 400, 200_000, 200_001)),
                "cached_input_tokens": self.pick((None, 0, 400)),
                "output_tokens": self.mostly(37, (None, 0)),
            }
        return fields

    def reactions(self):
        """A few events about one turn, which are likely to be rivals."""
        about, sort = self.pick(self.turns), self.pick(("vote", "vote", "signal", "outcome", "score", "untargeted"))
        for _ in range(self.random.randint(1, 4)):
            rank, user = self.rank(), self.mostly(self.pick((None, about.get("user_id"))), USERS)
            if sort == "vote" and (kind := self.pick(KINDS[feedback])) in self.sends:
                yield feedback(kind, **self.target(about), **rank, user_id=user)
            elif sort == "signal" and (kind := self.pick(KINDS[signal])) in self.sends:
                yield signal(kind, **self.target(about), **rank, user_id=user, text=self.pick(QUERIES))
            elif sort == "outcome" and sort in self.sends:
                yield outcome(self.mostly(about["session_id"], SESSIONS), self.pick((True, False)), **rank)
            elif sort == "score" and sort in self.sends:
                name, value = self.mostly("quality", ("准确'\\",)), self.pick((None, 0, 0.1, 0.7, -3))
                yield score(name, value, **self.target(about), **rank, score_id=self.pick((None, None, "1", "评'")))
            elif sort == "untargeted" and sort in self.sends:
                delay = timedelta(minutes=self.pick((-MILLISECOND, 0, 5, 10, 10, 10 + MILLISECOND)))
                query = signal("manual_query", user_id=about.get("user_id") or "u", text=self.pick(QUERIES))
                yield query | {"time": about["time"] + delay}

    def target(self, about):
        session_id = self.mostly(about["session_id"], SESSIONS)
        both = {"session_id": session_id, "turn_id": about["turn_id"]}
        return self.pick((both, both, {"session_id": session_id}, {"turn_id": about["turn_id"]}))

    def rank(self):
        if self.ties:
            return {"minute": MIDNIGHT}
        self.ticks += 1
        return {"minute": self.pick(MOMENTS) + self.ticks * MILLISECOND, "revision": self.mostly(None, (1, 2))}

    def mostly(self, usual, others):
        return usual if self.random.random() < 0.8 else self.pick(others)
