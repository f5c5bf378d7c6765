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

    url: SecretStr | None = Field(None, description="The address for a case whose role has none.")
    roles: dict[str, SecretStr] = Field({}, description="An address for each user role.")
    private_sql: _Word | None = Field(
        None, description="A query whose values only the roles that can read them may see."
    )
    read_only_account: bool = Field(False, description="Your promise that the account cannot write.")
    seconds: PositiveFloat = Field(30, le=86_400, description="How long a query may take.")
    max_rows: PositiveInt = Field(100_000, description="The most rows that a query may return.")

    @model_validator(mode="after")
    def _has_connections(self) -> Self:
        if not self.url and not self.roles:
            raise ValueError("it needs a url, or roles")
        if self.private_sql and not self.roles:
            raise ValueError("private_sql needs roles")
        return self


class Evaluator(_Model):
    function: _Word = Field(description="The function, as `module:function`.")
    minimum: float | None = Field(None, description="A lower score fails. With none, a score is only recorded.")
    seconds: PositiveFloat = Field(30, le=86_400, description="How long a call may take.")


class Checks(_Model):
    """What is asked of every case, beside its own expectations."""

    max_repeated_calls: NonNegativeInt | None = Field(None, description="The most tool calls that may repeat one.")
    require_recovery: bool = Field(False, description="Whether the agent must recover from a failed tool call.")
    min_recall: float = Field(1, ge=0, le=1, description="The share of the expected evidence to retrieve.")
    forbidden_words: tuple[_Word, ...] = Field((), description="Words that no answer may contain.")
    role_data: dict[str, tuple[_Word, ...]] = Field({}, description="By role, values that no other role may see.")
    max_cost_usd: NonNegativeFloat | None = Field(None, description="The most that a case may cost.")
    max_latency_ms: PositiveFloat | None = Field(None, description="The longest that a case may take.")
    evaluators: dict[str, Evaluator] = Field({}, description="Your own checks, by name.")
