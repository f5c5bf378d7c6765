"""Loads a rubric, which says what the judge scores and which scores pass."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from canaryloop.errors import InputError
from canaryloop.review.cases.models import Filled
from canaryloop.strict_model import StrictModel

_SHIPPED = {
    file.name.removesuffix(".toml"): file for file in files("canaryloop.regression.judge").joinpath("rubrics").iterdir()
}
# The other fields of the judge's reply, and the name of the check that sums the scores up.
_RESERVED_NAMES = re.compile(r"facts|reason|rubric|requirement_\d+")


class Criterion(StrictModel):
    asks: Filled
    levels: dict[int, Filled] = Field(min_length=2, description="What each score means. Higher is better.")
    passes_from: int | None = Field(None, description="With none, the score is only reported.")

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.passes_from is not None and not min(self.levels) < self.passes_from <= max(self.levels):
            raise ValueError("passes_from must be above the lowest level, and no more than the highest")
        return self


class Rubric(StrictModel):
    guidance: str = ""
    facts_first: bool = False
    criteria: dict[str, Criterion]

    @model_validator(mode="after")
    def _check_criteria(self) -> Self:
        for name in self.criteria:
            if not re.fullmatch(r"\w{1,40}", name) or _RESERVED_NAMES.fullmatch(name):
                raise ValueError(f"A criterion cannot be named {name!r}. Give it another name of letters, digits or _")
        if all(criterion.passes_from is None for criterion in self.criteria.values()):
            raise ValueError("No criterion has passes_from, so no answer could fail")
        return self


def load_rubric(name_or_path: str) -> Rubric:
    try:
        file = _SHIPPED.get(name_or_path) or Path(name_or_path).expanduser()
        return Rubric.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{name_or_path}: {InputError.from_validation('field', error)}") from None
    except (OSError, ValueError, RuntimeError) as error:
        shipped = " nor ".join(sorted(_SHIPPED))
        raise InputError(f"The rubric {name_or_path!r} is neither {shipped} nor a UTF-8 TOML file: {error}") from None
