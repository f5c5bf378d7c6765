"""Defines the options of a comparison. Each can also be read from one string, as flags and query parameters need."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from canaryloop.analysis.metrics.definitions import (
    DEFAULT_GUARDS,
    DEFAULT_MARGINS,
    METRICS,
    SCORE_PREFIX,
    Direction,
    Metric,
    metric_named,
)
from canaryloop.analysis.sessions.where import Where
from canaryloop.errors import InputError
from canaryloop.events import read_time
from canaryloop.settings import Settings

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d{1,4}(?:\.\d+)?) ?([smhdw])")
_AMOUNT = re.compile(r"(\d*\.?\d+(?:e[-+]?\d{1,2})?) ?(%|pt|pts|points?|)")
# By kind of margin: an example, the first letters of its suffixes, and its limit. A bare 15 must not pass for 1,500%.
_MARGIN_SPELLINGS = {
    "points": ("2pt or 0.02", ("", "p"), 1),
    "relative": ("15% or 0.15", ("", "%"), 1),
    "absolute": ("0.5", ("",), 1e15),
}


def read_duration(text: str) -> timedelta | None:
    """Return the duration in a text such as `90s`, `30m`, `48h` or `7d`, or None if the text is not one."""
    match = _DURATION.fullmatch(text.strip().lower())
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]]) if match else None


def _read_moment(value: object, info: ValidationInfo) -> datetime:
    """Return a time. One that names no zone is in the zone that is the validation's context, or else in UTC."""
    return read_time(int(value) if isinstance(value, str) and value.isdecimal() else value, info.context or UTC)


def _read_deadline(value: object, info: ValidationInfo) -> datetime | timedelta:
    if isinstance(value, timedelta):
        return value
    try:
        return (isinstance(value, str) and read_duration(value)) or _read_moment(value, info)
    except ValueError:
        raise ValueError("should be a duration such as 48h or 7d, or a time such as 2026-09-14T08:00:00Z") from None


def _read_share(value: object) -> object:
    if isinstance(value, str) and (match := _AMOUNT.fullmatch(value.strip())):
        value = float(match[1]) / 100 if match[2] == "%" else value
    if isinstance(value, bool):
        raise ValueError("should be a share, such as 0.1 or 10%")
    return value


def _read_list(value: object) -> object:
    parts = [value] if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        return value
    return tuple(dict.fromkeys(item.strip() for part in parts for item in part.split(",") if item.strip()))


def read_pairs(value: object) -> object:
    """Return a text such as `a=1,b=2`, or a list of such texts, as a dict. Any other value is returned as it is."""
    items = _read_list(value)
    if not isinstance(items, tuple):
        return value
    pairs = {}
    for item in items:
        key, _, given = (part.strip() for part in item.rpartition("="))
        if not key or key in pairs:
            raise ValueError(f"should give each metric once, as METRIC=VALUE, which {item!r} does not")
        pairs[key] = given
    return pairs


def _read_margin(metric: Metric, given: object) -> float:
    """Return a margin as a number. It must be written as the metric's kind of margin is."""
    example, suffixes, largest = _MARGIN_SPELLINGS[metric.margin_kind]
    wrong = ValueError(f"the margin of {metric.key} should be above zero, and be written like {example}")
    match = _AMOUNT.fullmatch(str(given).strip().lower())
    if not match:
        raise wrong
    margin = float(match[1]) / (100 if match[2] else 1)
    if match[2][:1] not in suffixes or not 1e-9 <= margin < largest:
        raise wrong
    return margin


def read_by_metric(value: object, read: Callable[[Metric, object], float]) -> object:
    """Return a mapping of metrics with each amount read. What is no mapping is left for pydantic to refuse."""
    if not isinstance(pairs := read_pairs(value), dict):
        return value
    require_metrics(map(str, pairs))
    return {key: read(metric_named(key), given) for key, given in pairs.items()}


def require_metrics(keys: Iterable[str]) -> None:
    """Raise ValueError for a key that is neither a metric's nor a score's."""
    names = [metric.key for metric in METRICS]
    for key in keys:
        if key not in names and not (key.startswith(SCORE_PREFIX) and key != SCORE_PREFIX):
            nearest = get_close_matches(key, names, 1, 0)[0]
            raise ValueError(f"there is no metric {key!r}. The nearest is {nearest!r}, and a score is 'score:NAME'")


Moment = Annotated[datetime, BeforeValidator(_read_moment)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_read_share)]
Names = Annotated[tuple[str, ...], BeforeValidator(_read_list)]


class Rules(BaseModel):
    """How a canary is judged. A rollout's are fixed when it begins."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    guards: Names | None = Field(None, min_length=1, description="The metrics that decide, in place of the defaults.")
    margins: dict[str, float] = Field(
        {}, description="The harm tolerated, as in `handoff=1pt,cost=10%`. A metric with a margin is a guard."
    )
    directions: Annotated[dict[str, Direction], BeforeValidator(read_pairs)] = Field(
        {}, description="Which way a score is better, as in `score:helpful=higher`."
    )
    alpha: Annotated[float, Field(ge=1e-9, le=0.25), BeforeValidator(_read_share)] = Field(
        0.05, description="The most that the chance of either wrong verdict may be."
    )
    maturity_minutes: float | None = Field(
        None, ge=0, le=525_600, description="How long after its start a session counts. By default, the setting."
    )
    deadline: Annotated[datetime | timedelta, BeforeValidator(_read_deadline)] | None = Field(
        None, description="When `wait` becomes `inconclusive`: a time, or a duration from the start such as `48h`."
    )
    share: Share | None = Field(None, description="The canary's intended share of users, to check the router against.")
    by: Names = Field(
        ("scenario",), max_length=8, description="Segment by `scenario`, `user_role`, `model` or an attribute."
    )
    where: Where = Field(
        {}, description="Count only this traffic, as in `scenario=refund`: by scenario, role, model or an attribute."
    )
    before_after: bool = Field(False, description="Ignore time, to compare versions that did not run side by side.")

    @field_validator("guards", "directions")
    @classmethod
    def _name_metrics(cls, keys: Any) -> Any:
        require_metrics(keys or ())
        return keys

    @field_validator("margins", mode="before")
    @classmethod
    def _read_margins(cls, value: object) -> object:
        return read_by_metric(value, _read_margin)

    @model_validator(mode="after")
    def _complete_guards(self) -> Self:
        for key in (*(self.guards or ()), *self.margins):
            if key not in self.margins and key not in DEFAULT_GUARDS:
                raise ValueError(f"The guard {key} has no default margin, so give it one")
            if key.startswith(SCORE_PREFIX) and key not in self.directions:
                raise ValueError(f"The guard {key} needs a direction: {key}=higher, or lower if less is better")
        for key in self.directions:
            if not key.startswith(SCORE_PREFIX):
                raise ValueError(f"Only a score takes a direction, and {key} is not one")
        return self

    def guard_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(self.guards or DEFAULT_GUARDS), *self.margins]))

    def guard_margins(self) -> dict[str, float]:
        """Return the margin of each guard that has one of its own. That of any other follows control's rate."""
        margins = DEFAULT_MARGINS | self.margins
        return {key: margins[key] for key in self.guard_keys() if key in margins}

    def fixed(self, settings: Settings, start: datetime | None) -> "Rules":
        """Return the rules with nothing left to defaults or settings, which a later release or restart could change."""
        margins, deadline = self.guard_margins(), self.deadline
        if isinstance(deadline, timedelta):
            if start is None:
                raise InputError("A deadline that is a duration counts from `since`. Give that too, or give a time.")
            deadline = start + deadline
        spelt_out = {
            "guards": self.guard_keys(),
            "margins": margins,
            "maturity_minutes": settings.maturity_minutes if self.maturity_minutes is None else self.maturity_minutes,
            "deadline": deadline,
        }
        return Rules.model_validate({name: getattr(self, name) for name in Rules.model_fields} | spelt_out)


class Options(Rules):
    """Rules, and the span of time that they are applied to."""

    since: Moment | None = Field(None, description="Leave out sessions that began, and turns that came, before this.")
    until: Moment | None = Field(None, description="Leave out those from this time on.")

    @model_validator(mode="after")
    def _span_is_not_empty(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("The time `since` should be before `until`")
        return self
