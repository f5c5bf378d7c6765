from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS
from canaryloop.settings import Settings

START = datetime(2026, 9, 14, tzinfo=UTC)


def test_options_read_the_same_from_strings_as_from_json():
    typed = Options(
        guards=["cost", "handoff"],
        margins={"cost": 0.1, "handoff": 0.01, "score:a=b": 0.5},
        directions={"score:a=b": "lower"},
        alpha=0.01,
        share=0.05,
        by=["model", "地区"],
        deadline=timedelta(hours=36),
        since=START,
    )
    assert typed == Options(
        guards="cost, handoff",
        margins=["cost=10%", "handoff = 1 pt,score:a=b=.5"],
        directions="score:a=b=lower",
        alpha="1%",
        share="5%",
        by="model,地区",
        deadline="1.5d",
        since=str(int(START.timestamp())),
    )


def test_fixed_rules_depend_on_no_default_and_survive_storage():
    fixed = Rules(margins="reask=1pt,steps=2,cost=0.000001", deadline="48h").fixed(Settings(maturity_minutes=5), START)
    assert fixed.guards == (*DEFAULT_GUARDS, "steps")
    assert (fixed.maturity_minutes, fixed.deadline, fixed.margins["handoff"]) == (5, START + timedelta(days=2), 0.02)
    stored = Rules.model_validate_json(fixed.model_dump_json())
    assert stored.model_dump() == fixed.model_dump() == stored.fixed(Settings(), None).model_dump()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"guards": "handof"}, "The nearest is 'handoff'"),
        ({"guards": ""}, "at least 1"),
        ({"guards": "steps"}, "no default margin"),
        ({"margins": "score:q=1"}, "needs a direction"),
        ({"margins": "handoff=2"}, "like 2pt or 0.02"),
        ({"margins": "handoff=2%"}, "like 2pt or 0.02"),
        ({"margins": "handoff=0"}, "above zero"),
        ({"margins": {"handoff": -0.1}}, "above zero"),
        ({"margins": {"handoff": float("nan")}}, "above zero"),
        ({"margins": "cost=15"}, "like 15% or 0.15"),
        ({"margins": "cost=2pt"}, "like 15% or 0.15"),
        ({"margins": "cost"}, "METRIC=VALUE"),
        ({"margins": "cost=1%,cost=2%"}, "each metric once"),
        ({"directions": "cost=higher"}, "Only a score"),
        ({"share": "10"}, "less than or equal to 1"),
        ({"alpha": 0.95}, "less than or equal to 0.25"),
        ({"deadline": "48"}, "such as 48h"),
        ({"since": "yesterday"}, "ISO 8601"),
        ({"since": "2026-09-15", "until": "2026-09-14"}, "should be before"),
    ],
)
def test_a_wrong_or_ambiguous_option_is_refused_with_the_right_form(given, message):
    with pytest.raises(ValidationError, match=message):
        Options(**given)
