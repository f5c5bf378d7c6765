"""Settings. A flag wins over a CANARYLOOP_* variable, which wins over the TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from canaryloop.errors import InputError

DEFAULT_FILE = Path("canaryloop.toml")


class Price(BaseModel):
    """USD per million tokens. Cached input costs as much as other input unless it is given."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    data_dir: Path = Field(Path("canaryloop-data"), description="The folder of the embedded ClickHouse.")
    clickhouse_url: SecretStr | None = Field(None, description="A ClickHouse server to use instead.")
    host: str = Field("127.0.0.1", description="The address that `serve` listens on.")
    port: int = Field(8470, ge=0, le=65535, description="The port that `serve` listens on.")
    url: str = Field("http://127.0.0.1:8470", description="Where commands find the service.")
    retry_seconds: NonNegativeFloat = Field(30, description="How long `import` retries a body that is not taken.")
    buffer_bytes: PositiveInt = Field(64 * 2**20, description="How much may wait to be written before callers get 503.")
    maturity_minutes: NonNegativeFloat = Field(30, description="How long after its start a session counts.")
    evaluate_seconds: PositiveFloat = Field(10, description="How often each open rollout is evaluated.")
    anonymous_users: tuple[str, ...] = Field(
        ("anonymous", "anon", "guest", "unknown", "none", "null", "undefined", "匿名", "游客"),
        description="User ids that mean no user, in any letter case.",
    )
    handoff_tools: tuple[str, ...] = Field(
        ("transfer_to_human_agents", "transfer_to_human", "handoff_to_human", "escalate_to_human", "转人工"),
        description="Tools whose call is a handoff.",
    )
    handoff_exempt_scenarios: tuple[str, ...] = Field((), description="Scenarios in which a handoff is the policy.")
    score_thresholds: dict[str, float] = Field(
        {}, description="A score under its threshold queues its turn for review."
    )
    review_budget: int = Field(100, ge=1, le=2000, description="How many items a week's batch holds.")
    review_sample: int = Field(5, ge=0, le=100, description="Random unflagged sessions to review, per agent and week.")
    review_time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="The zone in which review weeks begin.")
    second_review_share: float = Field(
        0, ge=0, le=1, description="The share of decided items that a second reviewer gets."
    )
    prices: dict[str, Price] = Field({}, description="Prices by model name, over those of the price library.")

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, folder: Path) -> Path:
        """No shell expands `~` in a TOML file, or in `--data-dir=~/data`."""
        return Path(os.path.expanduser(folder))  # noqa: PTH111 (Path.expanduser raises on a folder named `~old`)

    @field_validator("clickhouse_url")
    @classmethod
    def _check_server(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            if url is not None:
                HttpUrl(url.get_secret_value())
        except ValidationError:
            raise ValueError(
                "it must look like https://user:password@host:8443/database, with the password percent-encoded"
            ) from None
        return url

    @property
    def engine_dir(self) -> Path:
        """The part of the data folder that belongs to the embedded ClickHouse."""
        return self.data_dir / "clickhouse"


class _Variables(Settings, BaseSettings):  # type: ignore[misc]  # Only the fields are used, never model_config.
    """The same fields, in the form that pydantic-settings reads variables for."""


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given.

    The file is `file`, else the one that CANARYLOOP_CONFIG names, else canaryloop.toml if the working folder has one.
    """
    if file is None and (named := os.environ.get("CANARYLOOP_CONFIG")):
        file = Path(named)
    if file is None and DEFAULT_FILE.exists():
        file = DEFAULT_FILE
    try:
        from_file = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise InputError(f"The settings file {file} cannot be read as UTF-8 TOML: {error}") from error
    try:
        variables = EnvSettingsSource(_Variables, env_prefix="CANARYLOOP_", env_ignore_empty=True)()
    except SettingsError as error:
        raise InputError(f"A CANARYLOOP_* variable that holds a list or a table must be JSON: {error}") from error
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings.model_validate(from_file | variables | given)
    except ValidationError as error:
        raise InputError.from_validation("setting", error) from error
