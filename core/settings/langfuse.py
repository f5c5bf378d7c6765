"""The settings for the Langfuse SDK's scores, which `Settings` inherits."""

import re
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import BaseModel, Field, FiniteFloat, field_validator

from canaryloop.events import LARGEST_NUMBER
from canaryloop.signals import FEEDBACK_KINDS, SIGNAL_KINDS

# A type checker cannot read a Literal whose values are computed.
if TYPE_CHECKING:
    Role = str
    Meaning = str
else:
    # What all scores of one name are, with the usual spellings of their values.
    Role = Literal["vote", "correction", "outcome", *SIGNAL_KINDS, "score", "ignore"]
    # What one value stands for.
    Meaning = Literal[*FEEDBACK_KINDS, "completed", "not_completed", *SIGNAL_KINDS, "ignore"]
Rule = Role | dict[str, Meaning | FiniteFloat]

_RANGE = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(?:\.\.\s*(-?\d+(?:\.\d+)?)\s*)?")


def read_range(key: str) -> tuple[float, float] | None:
    """Return the two ends of a range such as `1..2` or of a single number, or None if the key is a word."""
    return (float(found[1]), float(found[2] or found[1])) if (found := _RANGE.fullmatch(key)) else None


class LangfuseSettings(BaseModel):
    langfuse_scores: dict[str, Rule] = Field(
        {}, description="By a score's name, what it is, or what each of its values means."
    )

    @field_validator("langfuse_scores", mode="before")
    @classmethod
    def _check_rules(cls, rules: object) -> object:
        """Pydantic would list the faults of every member of the union."""
        for name, rule in rules.items() if isinstance(rules, dict) else ():
            if isinstance(rule, dict):
                _check_table(name, rule)
            elif rule not in get_args(Role):
                raise ValueError(f"{name!r} must be a table of values, or one of {', '.join(get_args(Role))}")
        return rules


def _check_table(name: str, table: dict[str, object]) -> None:
    for key, meaning in table.items():
        if isinstance(meaning, dict):
            raise ValueError(f'a value of {name!r} that has a dot needs quotes, as in "0.5"')
        if re.fullmatch(r"\d+\s*[-~]\s*\d+", str(key)):
            raise ValueError(f'a range of {name!r} must be written as "1..2"')
        if meaning not in get_args(Meaning) and not (
            isinstance(meaning, int | float) and abs(meaning) <= LARGEST_NUMBER
        ):
            raise ValueError(f"{key!r} of {name!r} must be a number, or one of {', '.join(get_args(Meaning))}")
    last = float("-inf")
    for low, high in sorted(filter(None, (read_range(str(key)) for key in table))):
        if not last < low <= high:
            raise ValueError(f"the ranges of {name!r} must go from low to high, and must not overlap")
        last = high
