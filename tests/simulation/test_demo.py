from datetime import UTC, datetime, timedelta

import pytest

from canaryloop.analysis.comparison.guard_ranking import is_harmed
from canaryloop.settings import Settings
from canaryloop.simulation.demo import Demo

pytestmark = pytest.mark.slow

NOON = datetime(2026, 9, 14, 12, tzinfo=UTC)


@pytest.mark.parametrize(("seed", "now"), [(0, NOON + timedelta(hours=14, seconds=137)), (1, NOON)])
def test_the_harmful_and_the_slow_canary_are_rolled_back_and_the_healthy_one_promoted(store, seed, now):
    harmful, healthy, slow = Demo(store, Settings(), seed, lambda: now).backfill()
    assert (harmful.agent, harmful.verdict, harmful.metrics["completion"].status) == ("bi", "rollback", "worse")
    assert (healthy.agent, healthy.verdict) == ("support", "promote")
    assert (slow.verdict, [key for key, each in slow.metrics.items() if is_harmed(each)]) == (
        "rollback",
        ["latency_p95"],
    )
    for report in (harmful, healthy, slow):
        assert report.warnings == []
        assert report.arms.control.unknown_cost_share == report.arms.canary.unknown_cost_share == 0
    assert [name for name, metric in harmful.metrics.items() if metric.canary is None] == []
