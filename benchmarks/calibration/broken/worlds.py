"""Lists the rows of the table of broken canaries. Each has a world, and a target for the verdicts in it."""

from dataclasses import dataclass, replace

from benchmarks.calibration.broken.traffic import Version, World
from benchmarks.calibration.worlds import ANY, MOSTLY, SELDOM, RateTarget


class Target(RateTarget):
    CAUGHT = "Broken: at most 5% promoted, and at least 90% rolled back", MOSTLY, SELDOM
    HELD = "Broken: at most 5% promoted", ANY, SELDOM
    LATE = (
        "Harm after 10,000 good sessions: as above, and within the median of further sessions, where one is given",
        MOSTLY,
        SELDOM,
    )
    PROMOTED = "Healthy: at least 90% promoted, and at most 5% rolled back", SELDOM, MOSTLY
    WAITS = "Healthy, with no evidence of quality: none promoted, and at most 5% rolled back", SELDOM, (0, 0)


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    world: World
    target: Target
    from_events: bool = False
    """Whether it goes through ingest and settling. Otherwise the product's analysis is given settled sessions."""
    at_last_look: bool = False
    """Whether only a promotion at the last look counts, since an earlier one may come before the harm can be seen."""
    most_sessions: float = float("inf")
    """The most that the median of canary sessions at the rollback may be."""


def _world(control: Version, sessions: int = 5000, /, *, canary: dict[str, float], **others: object) -> World:
    return World(control, replace(control, **canary), sessions, **others)


_DECLARED, _VOTED = Version(declared=1), Version(thumbs_down=0.01)
_FEW_OUTCOMES = _world(Version(declared=0.1), 25_000, canary={"failure": 0.32})
# Thumbs-downs are drawn apart from failures, so they are harmless signs that dilute inferred completion.
_DROWNED = _world(Version(declared=0.03, thumbs_down=0.12), canary={"failure": 0.5})
_PUSHBACK = _world(replace(_VOTED, pushback=0.05), 12_000, canary={"pushback": 0.25}, sends=("texts",))
_DECLINES = _world(_VOTED, 25_000, canary={"non_answer": 0.3, "thumbs_down": 0.019}, sends=("texts",))
_VOTES = _world(Version(thumbs_up=0.016, thumbs_down=0.004), 25_000, canary={"thumbs_up": 0.004, "thumbs_down": 0.016})
_TOOL = _world(Version(thumbs_down=0.1, tool_error=0.02), canary={"tool_error": 0.4}, sends=("tools",))
_EMPTY = _world(Version(), 2000, canary={"non_answer": 1}, sends=("texts",), empty_answers=True)
_LATE = _world(_DECLARED, 10_280, canary={"failure": 0.7}, hours=74, good_sessions=10_000)
_SCENARIO = _world(_DECLARED, canary={"failure": 0.45}, harmed="scenario")
# Heavy users have 46% of the sessions, so this is 8% of all.
_HEAVY = _world(
    Version(declared=1, handoff=0.05), 25_000, canary={"handoff": 0.115}, harmed="heavy users", heavy_users=True
)
_TOKENS = _world(Version(declared=1, failure=0.1), canary={"tokens": 3}, model="in-house-7b")
_HOST = _world(Version(declared=1, failure=0.1), canary={"failure": 1}, harmed="host", hours=7)
_ONE_ID = _world(Version(thumbs_down=0.1), canary={"thumbs_down": 1.2}, harmed="host", host_session_id="default")
_FALL = replace(_LATE, sessions=12_000, hours=86)
_SMALL_FALL = replace(_FALL, canary=replace(_DECLARED, failure=0.35))


def _twin(world: World, **changes: object) -> World:
    return replace(world, canary=world.control, good_sessions=0, **changes)


def _fall(key: str, label: str, world: World, most_sessions: float = float("inf")) -> Row:
    return Row(key, label, world, Target.LATE, at_last_look=True, most_sessions=most_sessions)


def _from_events(*rows: Row) -> list[Row]:
    return [replace(row, key=f"{row.key}-events", label=f"{row.label}, from events", from_events=True) for row in rows]


_TEXTS = (
    Row("broken-pushback", "Pushback in 25% against 5%", _PUSHBACK, Target.CAUGHT),
    Row("broken-declines", "Declines or says nothing in 30% against none", _DECLINES, Target.CAUGHT),
    Row("broken-empty", "Empty answers, with only cost and latency beside them", _EMPTY, Target.CAUGHT),
)
_TEXT_TWINS = (
    Row("healthy-pushback", "Pushback in 5%, and 1% thumbs-down", _twin(_PUSHBACK), Target.PROMOTED),
    Row("healthy-declines", "Texts, and 1% thumbs-down", _twin(_DECLINES), Target.PROMOTED),
)
_NO_EVIDENCE = Row("healthy-no-evidence", "Only answers, cost and latency", _twin(_EMPTY), Target.WAITS)

ROWS = [
    Row("broken-few-outcomes", "Completes 68% against 80%, and a tenth declare", _FEW_OUTCOMES, Target.CAUGHT),
    *_TEXTS,
    Row("broken-votes", "20% thumbs-up against 80%, from the 2% who vote", _VOTES, Target.CAUGHT),
    Row("broken-tool", "A tool fails in 40% against 2%", _TOOL, Target.CAUGHT),
    Row(
        "broken-late",
        "Fine for three days, then 30% against 80% for two hours",
        _LATE,
        Target.CAUGHT,
        at_last_look=True,
    ),
    *_from_events(*_TEXTS),
    Row("broken-scenario", "Completes 55% against 80% in one scenario", _SCENARIO, Target.HELD, at_last_look=True),
    Row("broken-heavy", "Hands off 8% against 5%, all from heavy users", _HEAVY, Target.HELD),
    Row(
        "broken-diluted-margin",
        "Completes 75% against 80%, and a tenth declare, which is on the margin",
        replace(_FEW_OUTCOMES, canary=Version(declared=0.1, failure=0.25)),
        Target.HELD,
    ),
    Row("broken-drowned", "Completes 50% against 80%, 3% declare, and 12% vote down anyway", _DROWNED, Target.HELD),
    Row(
        "broken-drowned-tenth",
        "Completes 68% against 80%, a tenth declare, and 12% vote down anyway",
        _world(replace(_DROWNED.control, declared=0.1), canary={"failure": 0.32}),
        Target.HELD,
    ),
    Row(
        "broken-drowned-handful",
        "Completes 10% against 80%, 0.5% declare, and 12% vote down anyway",
        _world(replace(_DROWNED.control, declared=0.005), canary={"failure": 0.9}),
        Target.HELD,
    ),
    *_from_events(
        Row("broken-unpriced", "Three times the tokens of a model with no price", _TOKENS, Target.HELD),
        Row("broken-ahead", "A failing host 8 hours ahead", replace(_HOST, host_clock_hours=8), Target.HELD),
        Row("broken-behind", "A failing host 8 hours behind", replace(_HOST, host_clock_hours=-8), Target.HELD),
        Row("broken-session-id", "A failing fifth under one session id", _ONE_ID, Target.HELD),
    ),
    _fall("fall-50", "A fall of 50 points, within 100", _FALL, 100),
    _fall("fall-15", "A fall of 15 points, within 600", _SMALL_FALL, 600),
    _fall("fall-50-heavy", "A fall of 50 points, with heavy users", replace(_FALL, heavy_users=True)),
    _fall("fall-15-heavy", "A fall of 15 points, with heavy users", replace(_SMALL_FALL, heavy_users=True)),
    Row("healthy-few-outcomes", "A tenth declare, so 2% show a failure", _twin(_FEW_OUTCOMES), Target.PROMOTED),
    Row("healthy-drowned", "3% declare, and 12% vote down", _twin(_DROWNED), Target.PROMOTED),
    *_TEXT_TWINS,
    Row("healthy-votes", "2% vote, and 80% of them up", _twin(_VOTES), Target.PROMOTED),
    Row("healthy-tool", "A tool fails in 2%, and 10% thumbs-down", _twin(_TOOL), Target.PROMOTED),
    Row("healthy-late", "All declare, for three days", _twin(_LATE), Target.PROMOTED),
    Row("healthy-scenario", "All declare, in three scenarios", _twin(_SCENARIO, sessions=10_000), Target.PROMOTED),
    Row("healthy-heavy", "Hands off 5%, with heavy users", _twin(_HEAVY), Target.PROMOTED),
    Row(
        "healthy-first-to-report",
        "The first to send texts, tool calls and `error`",
        _world(
            Version(thumbs_down=0.1, pushback=0.05, non_answer=0.1, tool_error=0.1, error=0.05),
            canary={},
            canary_also_sends=("texts", "tools", "error"),
        ),
        Target.PROMOTED,
    ),
    Row("healthy-mended", "Declares none of its first 300", _twin(_HOST, outcomes_after=300), Target.PROMOTED),
    *_from_events(
        *_TEXT_TWINS,
        Row("healthy-priced", "A model with a price", _twin(_TOKENS, model="gpt-4.1"), Target.PROMOTED),
        Row("healthy-clock", "All clocks right", _twin(_HOST), Target.PROMOTED),
        Row("healthy-session-id", "A healthy fifth under one session id", _twin(_ONE_ID), Target.PROMOTED),
    ),
    _NO_EVIDENCE,
    *_from_events(_NO_EVIDENCE),
]
BY_KEY = {row.key: row for row in ROWS}
