"""Compares the case set with the online traffic, to show where cases are too few."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from canaryloop.analysis.sessions.environments import EXCLUDED, find_exclusions
from canaryloop.review.cases.models import Label
from canaryloop.review.cases.revisions import list_cases
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.strict_model import StrictModel

# A scenario and a difficulty, either of which may be empty.
Pair = tuple[str, str]


class CoverageQuery(StrictModel):
    agent: Label = Field(None, description="Only this agent's cases and sessions.")
    days: int = Field(28, ge=1, le=3650, description="The traffic is the sessions of this many days, up to now.")
    minimum: int = Field(5, ge=0, description="A stratum with fewer active cases is thin.")


class Stratum(BaseModel):
    name: str
    cases: int = Field(description="Active cases.")
    drafts: int
    case_share: float | None = Field(description="Of the active cases that are in some stratum of this table.")
    sessions: int | None = Field(description="Null if no session says which stratum it is in.")
    traffic_share: float | None = Field(description="Of the sessions that are in some stratum of this table.")
    thin: str | None = Field(description="Why it is thin, if it is.")


class Breakdown(BaseModel):
    by: str
    strata: list[Stratum] = Field(description="The busiest first.")
    cases_outside: int = Field(description="Active cases that do not say which stratum they are in.")
    drafts_outside: int = Field(description="Drafts that do not say which stratum they are in.")
    sessions_outside: int


class Coverage(BaseModel):
    agent: str | None
    days: int
    cases: int
    drafts: int
    sessions: int
    breakdowns: list[Breakdown] = Field(description="By scenario, by difficulty, and by both.")
    thin: list[str] = Field(description="A sentence for each thin scenario and difficulty.")


def measure_coverage(connection: Connection, settings: Settings, query: CoverageQuery, now: datetime) -> Coverage:
    counts: dict[str, Counter[Pair]] = {"active": Counter(), "draft": Counter(), "retired": Counter()}
    for listed in list_cases(connection, query.agent):
        counts[listed.status][listed.labels.scenario or "", listed.labels.difficulty or ""] += 1
    traffic = _traffic(connection, settings, query, now)
    namings: dict[str, Callable[[Pair], str]] = {
        "scenario": lambda pair: pair[0],
        "difficulty": lambda pair: pair[1],
        "scenario and difficulty": lambda pair: " / ".join(pair) if all(pair) else "",
    }
    breakdowns = [
        _breakdown(by, query.minimum, *(_regroup(each, name) for each in (counts["active"], counts["draft"], traffic)))
        for by, name in namings.items()
    ]
    return Coverage(
        agent=query.agent,
        days=query.days,
        cases=counts["active"].total(),
        drafts=counts["draft"].total(),
        sessions=traffic.total(),
        breakdowns=breakdowns,
        thin=[
            f"The {breakdown.by} {stratum.name} is thin: {stratum.thin}."
            for breakdown in breakdowns[:2]
            for stratum in breakdown.strata
            if stratum.thin
        ],
    )


def _traffic(connection: Connection, settings: Settings, query: CoverageQuery, now: datetime) -> Counter[Pair]:
    rows = connection.rows(
        f"""
        WITH parseDateTime64BestEffort({{since:String}}, 6) AS since
        SELECT scenario, trimBoth(attributes['difficulty']) AS difficulty, count()
        FROM sessions FINAL
        WHERE {{agent:String}} IN ('', agent) AND day >= toDate(since) AND started >= since AND NOT {EXCLUDED}
        GROUP BY scenario, difficulty
        """,
        agent=query.agent or "",
        since=(now - timedelta(days=query.days)).isoformat(),
        **find_exclusions(connection, settings).parameters,
    )
    return Counter({(scenario, difficulty): count for scenario, difficulty, count in rows})


def _regroup(counts: Counter[Pair], name: Callable[[Pair], str]) -> Counter[str]:
    named: Counter[str] = Counter()
    for pair, count in counts.items():
        named[name(pair)] += count
    return named


def _breakdown(by: str, minimum: int, cases: Counter[str], drafts: Counter[str], sessions: Counter[str]) -> Breakdown:
    all_cases, all_sessions = cases.total() - cases[""], sessions.total() - sessions[""]
    strata = []
    for name in sorted({*cases, *drafts, *sessions} - {""}, key=lambda name: (-sessions[name], -cases[name], name)):
        case_share = cases[name] / all_cases if all_cases else None
        traffic_share = sessions[name] / all_sessions if all_sessions else None
        thin = None
        if cases[name] < minimum:
            thin = f"{cases[name]} of the {minimum} cases wanted"
            thin += f", for {traffic_share:.1%} of the traffic" if traffic_share else ""
        elif traffic_share and (case_share or 0) < traffic_share / 2:
            thin = f"{case_share or 0:.1%} of the cases, for {traffic_share:.1%} of the traffic"
        strata.append(
            Stratum(
                name=name,
                cases=cases[name],
                drafts=drafts[name],
                case_share=case_share,
                sessions=sessions[name] if all_sessions else None,
                traffic_share=traffic_share,
                thin=thin,
            )
        )
    return Breakdown(
        by=by, strata=strata, cases_outside=cases[""], drafts_outside=drafts[""], sessions_outside=sessions[""]
    )
