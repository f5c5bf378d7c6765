"""Trends equal a plain recount of the events, whatever has happened to them since their days were stored."""

import math
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean
from zoneinfo import ZoneInfo

import pytest

from canaryloop.analysis.metrics.definitions import METRICS
from canaryloop.analysis.metrics.recent_tools import MOST_TOOLS, measure_tools
from canaryloop.analysis.sessions.environments import Exclusions
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.analysis.trends import stored_days
from canaryloop.analysis.trends.job import TrendKeeper
from canaryloop.analysis.trends.models import TrendFilter
from canaryloop.analysis.trends.reading import Trends
from canaryloop.errors import InputError, NotFoundError
from canaryloop.retention.service import RetentionService
from canaryloop.settings import Settings
from tests.analysis.given import AGENT, CANARY, CONTROL, START, add, at, outcome, read_report, score, sessions, turn
from tests.support import rows

NOW = START + timedelta(days=5)
SETTINGS = Settings()
KEYS = ("completion", "cost", "cost_per_completion", "steps", "latency_p95", "latency_p50", "error", "score:质量")


def traffic(seed=0, count=240, start=0, **fields):
    """Sessions over three days, of which some run past an hour or past midnight."""
    draw, events = random.Random(seed), []
    for number in range(count):
        session, minute = f"{seed}-{number}", start + draw.randrange(3 * 1440)
        own = {"version": draw.choice([CONTROL, CANARY]), "scenario": draw.choice("ab"), "user_id": f"u{number % 9}"}
        for place in range(draw.randint(1, 3)):
            tools = [
                {"name": draw.choice(["find", "查询"]), "latency_ms": draw.choice([None, draw.randrange(900)])}
                | ({"error": "No."} if draw.random() < 0.2 else {})
                for _ in range(draw.randrange(3))
            ]
            usage = {
                "latency_ms": draw.choice([None, *draw.sample(range(5000), 5)]),
                "cost_usd": draw.randrange(64) / 64,
            }
            said = {"tools": tools, "error": draw.random() < 0.1, "model": draw.choice(["small", "large"])}
            events.append(turn(session, str(place), minute + 40 * place, **own, **usage, **said, **fields))
        events.append(outcome(session, draw.random() < 0.7, minute + 200))
        if number % 2:
            events.append(score("质量", draw.random(), session, "0", minute + 1))
    return events


def floor(time, step, zone):
    local = time.astimezone(zone).replace(minute=0, second=0, microsecond=0)
    return (local if step == "1h" else local.replace(hour=0)).astimezone(UTC)


def recount(events, key, step, zone=UTC, since=None, until=None):
    """The points of a metric, as a value and a number of sessions by time and version."""
    by_session, groups = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for event in events:
        by_session[event["session_id"]][event["type"]].append(event)
    for session, own in by_session.items():
        turns = sorted(own["turn"], key=lambda each: each["time"])
        if not turns:
            continue
        completed, cost = own["outcome"][-1]["completed"], sum(each["cost_usd"] for each in turns)
        if key == "error" or key.startswith("latency"):
            values = [(each, each.get("error" if key == "error" else "latency_ms")) for each in turns]
        else:
            scores = [each["value"] for each in own["score"]]
            known = {"completion": completed, "cost": cost, "cost_per_completion": cost}
            known |= {
                "steps": sum(len(each["tools"]) for each in turns),
                "score:质量": fmean(scores) if scores else None,
            }
            values = [(turns[0], known[key])]
        for first, value in values:
            if value is not None and (since or first["time"]) <= first["time"] < (until or NOW + timedelta(99)):
                groups[floor(first["time"], step, zone), first["version"]].append((value, session, completed))
    points = {}
    for place, group in groups.items():
        values, names, completed = zip(*group, strict=True)
        if key.startswith("latency"):
            points[place] = (sorted(values)[math.ceil(int(key[-2:]) / 100 * len(values)) - 1], len(set(names)))
        elif size := sum(completed) if key == "cost_per_completion" else len(values):
            points[place] = (sum(values) / size, len(set(names)))
    return points


def trends(store, settings=SETTINGS, now=NOW, **chosen):
    return Trends(store, settings, TrendFilter(agent=AGENT, **chosen), now)


def assert_recounted(store, events, settings=SETTINGS, now=NOW, keys=KEYS, **chosen):
    read, zone = trends(store, settings, now, **chosen), settings.review_time_zone
    since, until = chosen.get("since"), chosen.get("until")
    for key in keys:
        for step in ("1h", "1d"):
            found = {(each.time, each.version): (each.value, each.sessions) for each in read.metric(key, step).points}
            expected = recount(events, key, step, zone, since, until)
            assert found == {place: pytest.approx(point) for place, point in expected.items()} != {}, (key, step)
    turns = [each for each in events if each["type"] == "turn"]
    turns = [each for each in turns if (since or each["time"]) <= each["time"] < (until or NOW + timedelta(99))]
    spend, calls = defaultdict(float), defaultdict(list)
    for each in turns:
        spend[floor(each["time"], "1d", zone), each["model"]] += each["cost_usd"]
        for call in each["tools"]:
            calls[call["name"], each["version"]].append(call)
    assert {(each.time, each.model): each.usd for each in read.spend().points} == spend
    uses = read.tools().tools
    assert {(each.tool, each.version) for each in uses} == set(calls)
    for use in uses:
        own = calls[use.tool, use.version]
        timed = [call["latency_ms"] for call in own if call["latency_ms"] is not None]
        assert (use.calls, use.failures) == (len(own), sum("error" in call for call in own))
        assert (use.mean_latency_ms, use.max_latency_ms) == pytest.approx(
            (fmean(timed) if timed else None, max(timed, default=None))
        )


def store_days(store, events, settings=SETTINGS):
    add(store, events, NOW)
    settle(store, settings)
    TrendKeeper(store, settings, clock=lambda: NOW).catch_up()
    return events


@pytest.fixture
def scans(monkeypatch):
    """The days that are measured from their rows."""
    days, scan = [], stored_days.scan
    monkeypatch.setattr(stored_days, "scan", lambda *given: (days.extend(given[5]), scan(*given))[1])
    return days


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_points_equal_a_recount_and_are_not_measured_twice(store, scans, zone):
    settings = Settings(review_time_zone=ZoneInfo(zone))
    add(store, events := traffic(), NOW)
    settle(store, settings)
    assert_recounted(store, events, settings)
    scans.clear()
    assert_recounted(store, events, settings)
    assert scans == []


def test_a_day_of_25_hours_is_one_day(store):
    settings, start = Settings(review_time_zone=ZoneInfo("Europe/Berlin")), datetime(2025, 10, 25, tzinfo=UTC)
    events = store_days(store, traffic(start=(start - START) // timedelta(minutes=1)), settings)
    assert_recounted(store, events, settings, keys=["completion"])


@pytest.mark.parametrize("minutes", [(300, 3000), (317, 2999), (100, 500)])
def test_a_span_may_cut_days_and_hours(store, minutes):
    events = store_days(store, traffic())
    assert_recounted(store, events, keys=["completion", "latency_p95"], since=at(minutes[0]), until=at(minutes[1]))


def test_the_day_that_is_under_way_counts_with_its_young_sessions(store):
    add(store, events := traffic(), NOW)
    settle(store, SETTINGS)
    assert_recounted(store, events, now=at(3 * 1440), keys=["completion", "error"])


def test_a_filter_counts_only_its_rows(store):
    events = store_days(store, traffic())
    for chosen, field, value in [({"where": "scenario=a"}, "scenario", "a"), ({"version": CANARY}, "version", CANARY)]:
        own = [each for each in events if each.get(field, value) == value]
        assert_recounted(store, own, keys=["cost", "latency_p50"], **chosen)


def test_a_late_event_has_only_its_day_measured_again(store, scans):
    events = store_days(store, traffic())
    late = [turn("late", minute=1500, latency_ms=9e4, cost_usd=2, tools=[], error=True, model="small")]
    late.append(outcome("late", False, 1501))
    add(store, late, NOW)
    settle(store, SETTINGS)
    scans.clear()
    assert_recounted(store, events + late)
    assert len({day.start for day in scans}) == 1


def test_revisions_are_followed_to_another_day_and_through_merges(store):
    events = store_days(store, traffic())
    changed = [place for place, each in enumerate(events) if each.get("turn_id") == "0" and each["type"] == "turn"][:30]
    for place in changed:
        moved = events[place]["time"] - timedelta(days=place % 2)
        events[place] = events[place] | {"revision": 1, "time": moved, "latency_ms": 7e4, "cost_usd": 3}
    add(store, [events[place] for place in changed], NOW)
    settle(store, SETTINGS)
    with store.connection() as connection:
        for table in ("turns", "sessions"):
            connection.execute(f"OPTIMIZE TABLE {table} FINAL")
    assert_recounted(store, events)


def test_an_erased_user_counts_no_more(store):
    events = store_days(store, traffic())
    retention = RetentionService(store, SETTINGS, lambda: settle(store, SETTINGS))
    retention.erase("user", "u3", AGENT, "test")
    retention.finish_erasures()
    assert_recounted(store, [each for each in events if each.get("user_id") != "u3"])


def test_expired_sessions_count_no_more_and_their_days_are_deleted(store):
    with store.connection() as connection:
        today = (connection.now() - START) // timedelta(minutes=1)
    old, kept = traffic(1, 60, today - 60 * 1440), traffic(2, 60, today - 5 * 1440)
    now, settings = at(today), Settings(number_retention_days=30, text_retention_days=30)
    add(store, old + kept, now)
    settle(store, settings)
    keeper = TrendKeeper(store, settings, clock=lambda: now)
    keeper.catch_up()
    assert trends(store, settings, now).metric("cost", "1d").points[0].time < now - timedelta(days=50)
    retention = RetentionService(store, settings, lambda: settle(store, settings))
    # Events that have only just arrived are otherwise spared.
    retention._expire_seconds = 0
    retention.expire()
    assert_recounted(store, kept, settings, now, keys=["cost", "error"], until=now)
    keeper.catch_up()
    assert rows(store, "SELECT min(start) FROM trend_days")[0][0] > (now - timedelta(days=7)).timestamp()


def test_a_rebuild_under_other_settings_is_followed(store):
    store_days(store, sessions(CONTROL, 10, tools=[{"name": "ask_a_person"}], handoff=0.1))
    assert [each.value for each in trends(store).metric("handoff", "1d").points] == [0.1]
    rebuild(store, settings := Settings(handoff_tools=("ask_a_person",)))
    assert [each.value for each in trends(store, settings).metric("handoff", "1d").points] == [1]


def test_test_environments_are_left_out_as_the_setting_says(store):
    real, staged = traffic(1, 80), traffic(2, 80, attributes={"environment": "staging"})
    keys = ["completion", "latency_p95"]
    store_days(store, staged)
    assert_recounted(store, staged, keys=keys)
    store_days(store, real)
    assert_recounted(store, real, keys=keys)
    assert trends(store).spend().test_usd == sum(each.get("cost_usd", 0) for each in staged)
    assert_recounted(store, real + staged, Settings(test_environments=()), keys=keys)
    assert_recounted(store, staged, keys=keys, where="environment=staging")


def test_every_metric_is_what_a_report_says(store):
    events = traffic(count=120)
    events = [each | {"time": START + (each["time"] - START) / 10} for each in events]
    store_days(store, events)
    report, read = read_report(store, now=NOW), trends(store)
    for key in [*(metric.key for metric in METRICS), "score:质量"]:
        values = {each.version: each.value for each in read.metric(key, "1d").points}
        result = report.metrics[key]
        assert (values.get(CONTROL), values.get(CANARY)) == pytest.approx((result.control, result.canary)), key


def test_what_is_unknown_has_no_point(store):
    store_days(store, sessions(CONTROL, 4, tools=[{"name": "find"}], cost_usd=1) + sessions(CANARY, 4, model="new"))
    read = trends(store)
    for key in ("cost", "steps", "tool_error"):
        assert [each.version for each in read.metric(key, "1d").points] == [CONTROL]
    assert (read.metric("completion", "1h").measured, read.metric("completion", "1h").points) == (False, [])
    assert [(each.usd, each.unpriced_turns) for each in read.spend().points] == [(4, 0), (None, 4)]
    assert read.tools().tools[0].mean_latency_ms is None


def test_wrong_names_are_refused(store):
    with pytest.raises(NotFoundError, match="no events yet"):
        trends(store)
    store_days(store, sessions(CONTROL, 1))
    with pytest.raises(InputError, match="no metric 'speed'"):
        trends(store).metric("speed", "1h")
    with pytest.raises(NotFoundError, match="no version 'v9'"):
        trends(store, version="v9")


def test_the_job_leaves_nothing_for_a_reader_to_measure_and_then_rests(store, scans):
    add(store, events := traffic(), NOW)
    settle(store, SETTINGS)
    (job,) = TrendKeeper(store, SETTINGS, clock=lambda: NOW).jobs()
    for _ in range(20):
        job.run()
    assert not job.wanted()
    scans.clear()
    assert_recounted(store, events, keys=["completion"])
    assert scans == []


def test_prometheus_gets_a_bounded_number_of_tools_and_the_rare_one_that_fails(store):
    calls = [{"name": f"tool {number}"} for number in range(50)] + [{"name": "x" * 300}]
    events = [turn("a", tools=calls * 2), turn("b", minute=-120, tools=[{"name": "rare", "error": "No."}])]
    store_days(store, [*events, turn("c", version=CANARY, tools=calls)])
    with store.connection() as connection:
        found = measure_tools(connection, {AGENT: [CONTROL]}, at(1), Exclusions())[AGENT]
    day = {each.tool: (each.calls, each.failures) for each in found if each.window == "1d"}
    assert (day["rare"], sum(calls for calls, _ in day.values())) == ((1, 1), 103)
    assert MOST_TOOLS <= len(day) <= MOST_TOOLS + 1
    assert "rare" not in {each.tool for each in found if each.window == "1h"}
