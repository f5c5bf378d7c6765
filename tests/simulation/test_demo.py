from datetime import UTC, datetime, timedelta

import pytest

from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.settings import Settings
from canaryloop.simulation.demo import Demo

pytestmark = pytest.mark.slow

NOON = datetime(2026, 9, 14, 12, tzinfo=UTC)


@pytest.mark.parametrize(("seed", "now"), [(0, NOON + timedelta(hours=14, seconds=137)), (1, NOON)])
def test_the_harmful_canary_is_rolled_back_and_the_healthy_one_promoted(store, seed, now):
    harmful, healthy = Demo(store, Settings(), seed, lambda: now).backfill()
    assert (harmful.agent, harmful.verdict, harmful.metrics["completion"].status) == ("bi", "rollback", "worse")
    assert (healthy.agent, healthy.verdict) == ("support", "promote")
    for report in (harmful, healthy):
        assert report.warnings == []
        assert report.arms.control.unknown_cost_share == report.arms.canary.unknown_cost_share == 0
    assert [name for name, metric in harmful.metrics.items() if metric.canary is None] == []

    points = Rollouts(store, Settings()).history("support").evaluations
    users = [point.users.canary for point in points]
    widths = [high - low for low, high in (point.guards["completion"].interval for point in points)]
    assert (users, widths) == (sorted(set(users)), sorted(widths, reverse=True))
    assert (points[0].verdict, points[-1].time) == ("wait", now)
