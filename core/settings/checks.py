"""Settings of the regression checks."""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    model_validator,
)

_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, hide_input_in_errors=True
    )


class Database(_Model):
    """Where a `result_match` case's SQL runs. The addresses are SQLAlchemy's."""

    url: SecretStr | None = Field(None, description="For a case whose role has no connection of its own.")
    roles: dict[str, SecretStr] = {}
    private_sql: _Word | None = Field(None, description="Its values belong to the roles whose connections see them.")
    read_only_account: bool = Field(False, description="Your word for it, where the connection cannot be made so.")
    seconds: PositiveFloat = Field(30, le=86_400)
    max_rows: PositiveInt = 100_000

    @model_validator(mode="after")
    def _has_connections(self) -> Self:
        if not self.url and not self.roles:
            raise ValueError("it needs a url, or roles")
        if self.private_sql and not self.roles:
            raise ValueError("private_sql needs roles")
        return self


class Evaluator(_Model):
    function: _Word = Field(description="As module:function.")
    minimum: float | None = Field(None, description="A lower score fails. With none, a score is only recorded.")
    seconds: PositiveFloat = Field(30, le=86_400)


class Checks(_Model):
    """What is asked of every case, beside its own expectations."""

    max_repeated_calls: NonNegativeInt | None = None
    require_recovery: bool = False
    min_recall: float = Field(1, ge=0, le=1)
    forbidden_words: tuple[_Word, ...] = ()
    role_data: dict[str, tuple[_Word, ...]] = {}
    max_cost_usd: NonNegativeFloat | None = None
    max_latency_ms: PositiveFloat | None = None
    evaluators: dict[str, Evaluator] = {}
