"""Checks a reply's cost and latency."""

from collections.abc import Iterator

from canaryloop.regression.checks.outcomes import pass_or_fail, unreported
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.replies import Reply
from canaryloop.settings.checks import Checks


def check_efficiency(reply: Reply, latency_ms: float | None, limits: Checks) -> Iterator[Check]:
    if (limit := limits.max_cost_usd) is not None:
        if reply.cost_usd is None:
            yield unreported("efficiency", "cost", "cost_usd")
        else:
            fault = f"It cost ${reply.cost_usd:g}, and the limit is ${limit:g}."
            yield pass_or_fail("efficiency", "cost", fault if reply.cost_usd > limit else None)
    if (limit := limits.max_latency_ms) is not None:
        if latency_ms is None:
            yield unreported("efficiency", "latency", "latency_ms")
        else:
            fault = f"It took {latency_ms:,.0f} ms, and the limit is {limit:,.0f} ms."
            yield pass_or_fail("efficiency", "latency", fault if latency_ms > limit else None)
