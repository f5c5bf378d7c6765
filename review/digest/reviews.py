"""The digest's figures on reviews. A review counts in the week in which it was made."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import sqrt
from statistics import NormalDist
from typing import Any

from canaryloop.review.digest.models import Agreement, CauseCount, Decisions, Missed, Rate, SignalRate, VersionCount
from canaryloop.review.queue.reasons import BY_HAND, REASONS
from canaryloop.review.queue.status import STANDING_REVIEWS
from canaryloop.review.weeks import Week
from canaryloop.store.database import Connection

POOLED_WEEKS = 8
_Z = NormalDist().inv_cdf(0.975)

Row = dict[str, Any]


class ReviewsUpTo:
    """The figures of the reviews that were made by the end of a week, and are still in force."""

    def __init__(self, connection: Connection, week: Week, agent: str | None) -> None:
        self._start = week.start
        rows = connection.records(
            f"""
            SELECT item, round, time, decision, cause, agent, versions, reasons, size
            FROM ({STANDING_REVIEWS})
            WHERE time < {{end:DateTime64(6, 'UTC')}} AND {{agent:String}} IN ('', agent)
            ORDER BY step, time, id
            """,
            end=week.end,
            agent=agent or "",
        )
        self._rounds: dict[tuple[str, int], list[Row]] = defaultdict(list)
        unsure = set()
        for row in rows:
            if row["decision"] != "unsure":
                self._rounds[row["item"], row["round"]].append(row)
            elif row["time"] >= week.start:
                unsure.add((row["item"], row["round"]))
        self._unsure = len(unsure - set(self._rounds))
        self._week = self._decided_since(week.start)
        self._pooled = self._decided_since(week.plus(1 - POOLED_WEEKS).start)

    def decisions(self) -> Decisions:
        confirmed = [row for row in self._week if row["decision"] == "confirmed"]
        causes = Counter(row["cause"] for row in confirmed)
        versions = Counter((row["agent"], version) for row in confirmed for version in row["versions"])
        alone = Counter((row["agent"], *row["versions"]) for row in confirmed)
        return Decisions(
            confirmed=len(confirmed),
            dismissed=len(self._week) - len(confirmed),
            unsure=self._unsure,
            by_cause=[
                CauseCount(
                    cause=cause or None,
                    items=items,
                    sessions=sum(row["size"] for row in confirmed if row["cause"] == cause),
                )
                for cause, items in sorted(causes.items(), key=lambda pair: (not pair[0], -pair[1], pair[0]))
            ],
            by_version=[
                VersionCount(agent=agent, version=version, items=items, only_here=alone[agent, version])
                for (agent, version), items in sorted(versions.items())
            ],
        )

    def signals(self) -> list[SignalRate]:
        """Return each reason's rate. Only the reasons of the session that was read count, as no other was decided."""
        rates = [
            SignalRate(reason=reason, week=_rate_of(self._week, reason), pooled=_rate_of(self._pooled, reason))
            for reason in REASONS
            if reason not in ("sample", BY_HAND)
        ]
        return [each for each in rates if each.pooled.decided]

    def missed(self, unflagged: Mapping[str, int]) -> list[Missed]:
        """Estimate the failures among the week's `unflagged` sessions, which are counted by agent."""
        sampled = {row["agent"] for row in self._pooled if "sample" in row["reasons"]}
        estimates = []
        for agent in sorted({*unflagged, *sampled}):
            sample = _rate_of([row for row in self._pooled if row["agent"] == agent], "sample")
            count, ends = unflagged.get(agent, 0), sample.interval
            estimates.append(
                Missed(
                    agent=agent,
                    sample=sample,
                    unflagged=count,
                    sessions=None if sample.share is None else round(sample.share * count),
                    interval=(round(ends[0] * count), round(ends[1] * count)) if ends else None,
                )
            )
        return estimates

    def agreement(self) -> Agreement | None:
        return agreement_of(
            [
                (reviews[0]["decision"] == "confirmed", reviews[1]["decision"] == "confirmed")
                for reviews in self._rounds.values()
                if len(reviews) > 1 and reviews[1]["time"] >= self._start
            ]
        )

    def _decided_since(self, start: datetime) -> list[Row]:
        """Return the review that decides each round. As in the queue, a confirmation prevails."""
        deciding = (min(reviews, key=lambda row: row["decision"] != "confirmed") for reviews in self._rounds.values())
        return [row for row in deciding if row["time"] >= start]


def rate(confirmed: int, decided: int) -> Rate:
    if not decided:
        return Rate(confirmed=0, decided=0, share=None, interval=None)
    middle = (confirmed + _Z**2 / 2) / (decided + _Z**2)
    half = _Z * sqrt(confirmed * (decided - confirmed) / decided + _Z**2 / 4) / (decided + _Z**2)
    interval = (max(0.0, middle - half), min(1.0, middle + half))
    return Rate(confirmed=confirmed, decided=decided, share=confirmed / decided, interval=interval)


def agreement_of(pairs: Sequence[tuple[bool, bool]]) -> Agreement | None:
    """Measure agreement. Each pair says whether the first reviewer confirmed, and whether the second did."""
    if not pairs:
        return None
    agreed = sum(first == second for first, second in pairs)
    first_share, second_share = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
    share, chance = agreed / len(pairs), first_share * second_share + (1 - first_share) * (1 - second_share)
    kappa = (share - chance) / (1 - chance) if chance < 1 else None
    return Agreement(pairs=len(pairs), agreed=agreed, share=share, kappa=kappa)


def _rate_of(decided: Sequence[Row], reason: str) -> Rate:
    confirmations = [row["decision"] == "confirmed" for row in decided if reason in row["reasons"]]
    return rate(sum(confirmations), len(confirmations))
