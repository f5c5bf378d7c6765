"""The simulated agents, and how well each of their versions truly works."""

from dataclasses import dataclass, replace
from datetime import datetime

from canaryloop.simulation.topics import BI_HARD_TOPICS, BI_TOPICS, SUPPORT_HARD_TOPICS, SUPPORT_TOPICS, Topic


@dataclass(frozen=True, kw_only=True)
class ToolFault:
    """What is wrong with one tool, beyond what all tools share."""

    tool: str
    failure_rate: float = 0
    error: str = ""
    """It may have the slots of a topic."""
    extra_ms: float = 0
    during: tuple[datetime, datetime] | None = None
    """The sessions that begin in this span have the fault. By default, all do."""


@dataclass(frozen=True, kw_only=True)
class Version:
    name: str
    # One whose price is the same at every hour, or a verdict would depend on the time of day.
    model: str
    wrong_answer_rate: float
    tool_failure_rate: float
    median_latency_ms: float
    tool_faults: tuple[ToolFault, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Release:
    agent: str
    control: Version
    canary: Version
    canary_share: float
    sessions_per_hour: float
    # The other sessions come from returning users.
    new_user_share: float
    roles: tuple[str, ...]
    topics: tuple[Topic, ...]
    hard_topics: tuple[Topic, ...]
    # With none, the application reports a handoff as a signal.
    handoff_tool: str | None
    # How many of the users who give up on the agent turn to a person.
    handoff_rate: float
    times_tools: bool = False
    # Before this time, all users get control.
    canary_since: datetime | None = None


# A move to a smaller model, which is cheaper but often wrong.
HARMFUL = Release(
    agent="bi",
    control=Version(
        name="v2.2", model="gpt-4.1", wrong_answer_rate=0.08, tool_failure_rate=0.03, median_latency_ms=2400
    ),
    canary=Version(
        name="v2.3", model="gpt-4.1-mini", wrong_answer_rate=0.36, tool_failure_rate=0.2, median_latency_ms=2000
    ),
    canary_share=0.25,
    sessions_per_hour=400,
    new_user_share=0.4,
    roles=("analyst", "store_manager", "finance"),
    topics=BI_TOPICS,
    hard_topics=BI_HARD_TOPICS,
    handoff_tool=None,
    handoff_rate=0.3,
)

# A move to a newer model, which is better all round: an equal one would need far more users to be promoted.
HEALTHY = Release(
    agent="support",
    control=Version(
        name="v1.8", model="gpt-4o", wrong_answer_rate=0.17, tool_failure_rate=0.04, median_latency_ms=1700
    ),
    canary=Version(
        name="v1.9", model="gpt-4.1", wrong_answer_rate=0.07, tool_failure_rate=0.04, median_latency_ms=1500
    ),
    canary_share=0.5,
    sessions_per_hour=1100,
    new_user_share=0.65,
    roles=("customer", "member"),
    topics=SUPPORT_TOPICS,
    hard_topics=SUPPORT_HARD_TOPICS,
    handoff_tool="transfer_to_human_agents",
    handoff_rate=0.4,
)

RELEASES = (HARMFUL, HEALTHY)


def demo_releases(canary_since: datetime, outage: tuple[datetime, datetime]) -> list[Release]:
    """Return a canary with a failing tool, a healthy one, and a slow one whose agent had an outage before it."""
    failing = ToolFault(tool="query_stock", failure_rate=0.8, error="unknown column stock_days for store {store}")
    worse = replace(HARMFUL.canary, wrong_answer_rate=0.16, tool_failure_rate=0.03, tool_faults=(failing,))
    down = ToolFault(tool="track_order", failure_rate=0.9, error="carrier unavailable for {order}", during=outage)
    steady = replace(HEALTHY.canary, name="v4.0", tool_faults=(down,))
    slow = replace(steady, name="v4.1", tool_faults=(ToolFault(tool="refund_item", extra_ms=6000),))
    orders = replace(HEALTHY, agent="orders", control=steady, canary=slow, sessions_per_hour=80)
    releases = (replace(HARMFUL, canary=worse), HEALTHY, replace(orders, canary_since=canary_since))
    return [replace(each, times_tools=True) for each in releases]
