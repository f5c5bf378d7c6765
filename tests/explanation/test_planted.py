import pytest

from benchmarks.causes import agrees_from_events, causes_of, is_first, names_any
from benchmarks.planted.releases import FAULTS, simulate


@pytest.mark.parametrize("fault", [name for name, fault in FAULTS.items() if fault.kind])
def test_a_planted_cause_comes_first(fault):
    # With the first seed, the tool that loops is too seldom called to do any visible harm.
    seed = 3 if fault == "tool_loop" else 1
    release = simulate(fault, 20_000 if fault in ("tool_loop", "attribute") else 10_000, seed)
    assert is_first(fault, release, causes_of(release))


@pytest.mark.parametrize("world", [name for name, fault in FAULTS.items() if not fault.kind])
def test_nothing_is_named_where_there_is_no_cause(world):
    assert not any(names_any(world, seed) for seed in range(3))


@pytest.mark.parametrize("fault", ["turns", "tokens", "cache", "model_dear"])
def test_one_factor_of_cost_is_not_taken_for_another(fault):
    cause = causes_of(simulate(fault, 6_000, seed=2))[0]
    assert (cause.kind, cause.metric) == (FAULTS[fault].kind, "cost")
    assert cause.share_of_harm > 0.8


def test_stored_events_give_what_the_arrays_do(store):
    assert agrees_from_events(store, "error", seed=0)
