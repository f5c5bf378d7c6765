"""Lists the rows of the calibration's table. Each has a world, and a target for the verdicts in it."""

from dataclasses import dataclass, replace
from enum import Enum

from benchmarks.calibration.traffic import World
from canaryloop.analysis.metrics.definitions import DEFAULT_MARGINS

ALPHA = 0.05
MARGINS = {key: DEFAULT_MARGINS[key] for key in ("completion", "handoff", "cost", "latency_p95")}
SELDOM, MOSTLY, ANY = (0, ALPHA), (0.9, 1), (0, 1)


class RateTarget(Enum):
    """A heading, and the least and most shares of the runs under it that may be rolled back and promoted."""

    def __init__(self, heading: str, rolled_back: tuple[float, float], promoted: tuple[float, float]) -> None:
        self.heading, self._limits = heading, (rolled_back, promoted)

    def is_met(self, rolled_back: float, promoted: float) -> bool:
        rates = (rolled_back, promoted)
        return all(least <= rate <= most for rate, (least, most) in zip(rates, self._limits, strict=True))


class Target(RateTarget):
    PROMOTED = "Identical: at least 90% promoted, and at most 5% rolled back", SELDOM, MOSTLY
    SPARED = "Identical: at most 5% rolled back", SELDOM, ANY
    HELD = "On or past a margin: at most 5% promoted", ANY, SELDOM
    CAUGHT = "Harmful: at least 95% rolled back", (0.95, 1), ANY


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    world: World
    target: Target

    @property
    def has_peers(self) -> bool:
        """Whether the peers are run too. They only raise alarms, so they have no part in a row about promotion."""
        return self.target in (Target.SPARED, Target.PROMOTED, Target.CAUGHT)


_LARGE = World(40_000, (0.1,))
_STEADY = World(12_000, (0.25,))
_RAMP = World(12_000, (0.05, 0.25, 0.5))
_WORSENING = replace(_RAMP, users=6_000, drift="worsens")
_SIXTY = World(60, (0.5,), visits="always", sessions_each=100, look_seconds=3600)
_HEAVY = replace(_STEADY, visits="always", heavy_only=True)
_ON_MARGIN = {
    "completion": "Completion 3 points down",
    "handoff": "Handoff 2 points up",
    "cost": "Cost +15%",
    "latency_p95": "p95 +15%",
}
_HARMS = (
    ("handoff", "Handoff 5 to 8%", 0.03),
    ("completion", "Completion 70 to 65%", 0.05),
    ("cost", "Cost +20%", 0.2),
)


def _rows(target: Target, *rows: tuple[str, str, World]) -> list[Row]:
    return [Row(*row, target) for row in rows]


def _on_margin(world: World, guard: str, **changes: object) -> World:
    return replace(world, harm={guard: MARGINS[guard]}, **changes)


ROWS = [
    Row("same-10", "40,000 users, 10% share", _LARGE, Target.PROMOTED),
    *_rows(
        Target.SPARED,
        ("same-1", "20,000 users, 1% share", World(20_000, (0.01,))),
        ("same-5", "10,000 users, 5% share", World(10_000, (0.05,))),
        ("same-25", "12,000 users, 25% share", _STEADY),
        ("same-50", "4,000 users, 50% share", World(4_000, (0.5,))),
        ("same-ramp", "Ramp with drift, by session", replace(_WORSENING, routing="session")),
        ("same-sticky-ramp", "Ramp with drift, by user", _WORSENING),
        ("same-cookie-ramp", "Ramp with drift, by cookie", replace(_WORSENING, routing="cookie")),
        ("same-request", "4,000 users, 25% share, by request", World(4_000, (0.25,), "request")),
        ("same-sixty", "Sixty users, by user", _SIXTY),
        ("same-sixty-session", "Sixty users, by session", replace(_SIXTY, routing="session")),
        ("same-one-user", "One user with 400 failed sessions", World(6_000, (0.1,), failing_sessions=400)),
        ("same-rare", "Handoff at 0.2%", World(10_000, (0.05,), handoff=0.002)),
    ),
    *_rows(
        Target.HELD,
        *((f"margin-{guard}", label, _on_margin(_STEADY, guard)) for guard, label in _ON_MARGIN.items()),
        *(
            (f"drift-{guard}", f"{label}, flattered by drift", _on_margin(_RAMP, guard, drift="improves"))
            for guard, label in _ON_MARGIN.items()
        ),
        *(
            (f"heavy-margin-{guard}", f"{label}, all from heavy users", _on_margin(_HEAVY, guard))
            for guard, label in _ON_MARGIN.items()
        ),
        ("heavy-handoff", "Handoff 5 to 8%, all from heavy users", replace(_HEAVY, harm={"handoff": 0.03})),
        ("heavy-cost", "Cost +18%, all from heavy users", replace(_HEAVY, harm={"cost": 0.18})),
        ("no-outcomes", "Sends no outcomes", _on_margin(_STEADY, "completion", stops=("outcome", 0))),
        ("half-outcomes", "Stops sending outcomes half-way", _on_margin(_STEADY, "completion", stops=("outcome", 0.5))),
        ("no-handoffs", "Sends no handoffs", _on_margin(_STEADY, "handoff", stops=("handoff", 0))),
        ("half-handoffs", "Stops sending handoffs half-way", _on_margin(_STEADY, "handoff", stops=("handoff", 0.5))),
    ),
    *_rows(
        Target.CAUGHT,
        *((f"harm-{guard}", label, replace(_LARGE, harm={guard: harm})) for guard, label, harm in _HARMS),
        ("harm-latency_p95", "p95 +30%", replace(_LARGE, harm={"latency_p95": 0.3})),
        *(
            (f"late-{guard}", f"{label}, users return late", replace(_LARGE, harm={guard: harm}, visits="late"))
            for guard, label, harm in _HARMS
        ),
        ("broken", "Completion 70 to 30%", World(4_000, (0.1,), harm={"completion": 0.4})),
    ),
]
BY_KEY = {row.key: row for row in ROWS}

RACED = ("harm-handoff", "harm-completion", "harm-cost")
"""The rows in which the verdict must take at most half of gbstats' canary users."""
RACED_LATE = ("late-handoff", "late-completion", "late-cost")
"""The same race, with no target, where heavy users have not yet shown themselves by the verdict."""
FROM_EVENTS = ("same-50", "same-request", "drift-latency_p95", "no-outcomes", "half-handoffs", "harm-cost")
PLANNED = ("same-10", *RACED, "harm-latency_p95")
