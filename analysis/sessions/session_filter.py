"""Defines which of an agent's sessions a list shows, and in which order. A page's address holds the same fields."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from canaryloop.analysis.comparison.options import Moment, Names
from canaryloop.analysis.metrics.definitions import SCORE_PREFIX, Direction, metric_named
from canaryloop.analysis.sessions.where import Where
from canaryloop.signals import BY_KEY
from canaryloop.strict_model import StrictModel

Sort = Literal["time", "latency", "cost", "steps", "low_score", "high_score"]
Outcome = Literal["completed", "failed"]

AROUND = timedelta(minutes=15)
"""How far from the time `around` a turn may be."""

_LATEST = datetime(2149, 1, 1, tzinfo=UTC)
_SORTS: dict[str, Sort] = {"usd": "cost", "ms": "latency"}
_BEHIND: dict[str, dict[str, Any]] = {
    "completion": {"outcome": "failed"},
    "declared_completion": {"outcome": "failed", "declared": True},
    "declared_outcomes": {"declared": False},
    "approval": {"signal": ("thumbs_down",)},
    "recovery": {"outcome": "failed", "signal": ("tool_error",)},
    "steps": {"sort": "steps"},
    "repeated_calls": {"sort": "steps"},
}


def _known_signals(keys: tuple[str, ...]) -> tuple[str, ...]:
    if unknown := [key for key in keys if key not in BY_KEY]:
        raise ValueError(f"there is no signal {unknown[0]!r}. The signals are {', '.join(BY_KEY)}")
    return keys


def _can_be_stored(time: datetime) -> datetime:
    if time > _LATEST:
        raise ValueError(f"should be before the year {_LATEST.year}")
    return time


_Time = Annotated[Moment, AfterValidator(_can_be_stored)]


class SessionFilter(StrictModel):
    """A session is listed if it meets every filter that is given, however young it is."""

    user_id: str | None = None
    version: str | None = Field(None, description="Sessions in which this version answered a turn.")
    since: Moment | None = Field(None, description="Sessions that began at or after this time.")
    until: Moment | None = Field(None, description="Sessions that began before this time.")
    around: _Time | None = Field(None, description="Sessions with a turn within 15 minutes of this time.")
    signal: Annotated[Names, AfterValidator(_known_signals)] = Field(
        (), description="Sessions with all of these signals, such as `thumbs_down` or `error`."
    )
    outcome: Outcome | None = Field(None, description="As `completion` counts it: declared, or else inferred.")
    declared: bool | None = Field(None, description="Whether the application declared the outcome.")
    tool: str | None = Field(None, description="Sessions that called this tool.")
    failing_tool: str | None = Field(None, description="Sessions in which a call of this tool failed.")
    model: str | None = Field(None, description="Sessions in which this model answered a turn.")
    error_kind: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = Field(
        None, description="Sessions with this kind of error, as an explanation names it."
    )
    score: str | None = Field(None, description="Sessions that have a score of this name.")
    without: str | None = Field(None, description="Sessions with no value in this field of `where`.")
    where: Where = Field({}, description="As in `scenario=refund`: by scenario, role, model or an attribute.")
    q: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] | None = Field(
        None, description="Sessions with this text in a question or an answer, in any letter case and width."
    )
    sort: Sort = Field("time", description="The latest, slowest, dearest or longest first, or by the `score`.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("The time `since` should be before `until`")
        if self.sort.endswith("_score") and not self.score:
            raise ValueError(f"To sort by {self.sort}, name the `score`")
        return self

    def showing(self, metric_key: str, better: Direction | None = None) -> Self:
        """Return the filter narrowed to the sessions behind a metric: those that count against it, or its worst."""
        if metric_key in BY_KEY:
            return self.model_copy(update={"signal": tuple(dict.fromkeys([*self.signal, metric_key]))})
        if metric_key.startswith(SCORE_PREFIX):
            sort = "high_score" if better == "lower" else "low_score"
            return self.model_copy(update={"score": metric_key.removeprefix(SCORE_PREFIX), "sort": sort})
        by_unit = {"sort": _SORTS.get(metric_named(metric_key).unit, self.sort)}
        return self.model_copy(update=_BEHIND.get(metric_key, by_unit))

    def query(self) -> dict[str, str]:
        """Return the parameters of an address that gives this filter."""
        given = {name: getattr(self, name) for name in self.model_dump(exclude_defaults=True)}
        return {name: _as_text(value) for name, value in given.items() if name in SessionFilter.model_fields}


def _as_text(value: object) -> str:
    match value:
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case tuple():
            return ",".join(value)
        case dict() | bool():
            return json.dumps(value, ensure_ascii=False)
    return str(value)
