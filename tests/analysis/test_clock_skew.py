"""A host whose clock is off, and the histories that look like one. The traffic is simulated.

Arrival is by ClickHouse's clock, so all times here are counted from the real time.
"""

from datetime import timedelta

import pytest

from canaryloop.clock import utc_now
from canaryloop.settings import Settings
from tests.analysis.given import CANARY, CONTROL, add, outcome, turn
from tests.analysis.rolling import Process

HOUR = timedelta(hours=1)


@pytest.fixture
def process(store):
    return Process(store, utc_now(), Settings(maturity_minutes=0))


def served(version, count, start, length=timedelta(0), completed=None):
    """The canary completes far more than control, so it is promoted unless something blocks."""
    completed = {CONTROL: 0.6, CANARY: 0.85}[version] if completed is None else completed
    events = []
    for number in range(count):
        name, time = f"{version}-{start}-{completed}-{number}", {"time": start + length * number / count}
        events.append(turn(name, version=version, user_id=name) | time)
        events.append(outcome(name, number * 37 % 100 < completed * 100) | time)
    return events


def both(start, length=timedelta(0), count=400, **fields):
    return served(CONTROL, count, start, length, **fields) + served(CANARY, count, start, length, **fields)


def judged(process, events=()):
    add(process.store, events, utc_now())
    process.now = max(process.now, utc_now())
    report = process.evaluate()
    return report.verdict, next((each for each in report.warnings if each.code == "clock_skew"), None)


@pytest.mark.parametrize("hours", [-13, -8, -1, 1, 8, 13, -9000])
@pytest.mark.parametrize("completed", [0, 0.85])
def test_a_live_host_whose_clock_is_off_blocks_promotion(process, hours, completed):
    add(process.store, served(CONTROL, 300, process.now - 20 * HOUR, 20 * HOUR), utc_now())
    process.start(started_at=None)
    now = utc_now()
    verdict, warning = judged(process, both(now) + served(CANARY, 100, now + hours * HOUR, completed=completed))
    assert (verdict, warning.blocks) == ("wait", True)
    assert warning.message.startswith("100 ")
    assert f"about {abs(hours):,} hour{'s' * (abs(hours) > 1)} {'ahead' if hours > 0 else 'behind'}" in warning.message


@pytest.mark.parametrize("hours", [-8, 8])
def test_a_live_host_of_control_blocks_too(process, hours):
    process.start(started_at=None)
    now = utc_now()
    verdict, warning = judged(process, both(now) + served(CONTROL, 100, now + hours * HOUR))
    assert (verdict, repr(CONTROL) in warning.message) == ("wait", True)


@pytest.mark.parametrize("hours", [-13, -8, -1, 8])
@pytest.mark.parametrize("imported_first", [True, False])
@pytest.mark.parametrize("history", [0, 1000])
def test_a_failing_host_blocks_a_backdated_rollout(process, hours, imported_first, history):
    start = process.now - 3 * HOUR
    batches = [
        served(CANARY, 100, start + hours * HOUR, 2 * HOUR, completed=0),
        both(start, 2 * HOUR) + served(CONTROL, history, start - 20 * HOUR, 20 * HOUR),
    ]
    if not imported_first:
        process.start(started_at=start)
    for batch in batches:
        add(process.store, batch, utc_now())
    process.start(started_at=start)
    verdict, warning = judged(process)
    assert (verdict, warning.blocks) == ("wait", True)
    assert f"about {abs(hours)} hour" in warning.message


@pytest.mark.parametrize("hours", [-8, 8])
@pytest.mark.parametrize(("completed", "expected"), [(None, "promote"), (0, "wait")])
def test_clocks_that_are_off_alike_get_a_note_unless_the_canary_fails_there(process, hours, completed, expected):
    process.start(started_at=None)
    now = utc_now()
    off = served(CONTROL, 100, now + hours * HOUR) + served(CANARY, 100, now + hours * HOUR, completed=completed)
    verdict, warning = judged(process, both(now) + off)
    assert (verdict, warning.blocks) == (expected, expected == "wait")


def test_an_imported_canary_that_ran_before_the_start_is_counted_in_a_note(process):
    start = process.now - 3 * HOUR
    process.start(started_at=start)
    verdict, warning = judged(process, both(start, 2 * HOUR) + served(CANARY, 200, start - 5 * HOUR, 4 * HOUR))
    assert (verdict, warning.blocks) == ("promote", False)
    assert warning.message.startswith("200 sessions")


@pytest.mark.parametrize("backdated", [0, 3])
def test_a_bad_beginning_that_was_there_before_the_rollout_does_not_block(process, backdated):
    start = process.now - backdated * HOUR
    add(process.store, served(CANARY, 200, start - 2 * HOUR, 2 * HOUR, completed=0), utc_now())
    process.start(started_at=start if backdated else utc_now())
    assert judged(process, both(start if backdated else utc_now())) == ("promote", None)


def test_a_rollout_that_is_restarted_after_an_imported_bad_beginning_is_promoted(process):
    start = process.now - 5 * HOUR
    process.start(started_at=start)
    bad = served(CONTROL, 200, start, 2 * HOUR) + served(CANARY, 200, start, 2 * HOUR, completed=0)
    judged(process, bad + both(start + 2 * HOUR, 2 * HOUR))
    process.rollouts.close("web")
    process.start(started_at=start + 2 * HOUR)
    assert judged(process) == ("promote", None)


def test_an_import_of_both_versions_bad_history_does_not_block_a_live_rollout(process):
    process.start(started_at=None)
    assert judged(process, both(utc_now()) + both(process.now - 30 * HOUR, 29 * HOUR, completed=0.1))[0] == "promote"


def test_strays_are_passed_over(process):
    process.start(started_at=None)
    now = utc_now()
    strays = [event for hours in (-8, 8) for event in served(CANARY, 2, now + hours * HOUR, completed=0)]
    assert judged(process, both(now) + strays) == ("promote", None)


def test_the_block_ends_by_itself_once_the_clock_is_mended(process):
    process.start(started_at=None)
    now = utc_now()
    assert judged(process, both(now) + served(CANARY, 100, now - 8 * HOUR))[0] == "wait"
    process.now += HOUR
    verdict, warning = judged(process, both(now + HOUR / 4, HOUR / 2, count=1000))
    assert (verdict, warning.blocks) == ("promote", False)
