"""The settings of the judge, which `Settings` inherits."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)

JUDGE_SCORE = "judge"
_OUR_PARAMETERS = ("model", "messages", "response_format", "stream")


class JudgeSettings(BaseModel):
    judge_url: HttpUrl | None = Field(None, description="The OpenAI-compatible endpoint of the judge.")
    judge_model: str | None = Field(None, min_length=1, description="The model that judges.")
    judge_api_key: SecretStr | None = Field(None, description="The endpoint's API key.")
    judge_rubric: str = Field("quality", description="`quality`, `faithfulness`, or the path of a rubric file.")
    judge_format: Literal["json_schema", "json_object", "text"] = Field(
        "json_schema", description="The response format that the endpoint is asked for."
    )
    judge_parameters: dict[str, JsonValue] = Field({"temperature": 0}, description="Fields to add to each request.")
    judge_timeout_seconds: PositiveFloat = Field(60, description="How long to wait for one reply.")
    judge_retries: int = Field(2, ge=0, le=10, description="How often a failed request is repeated.")
    judge_concurrency: int = Field(4, ge=1, le=100, description="How many requests are made at once.")
    judge_cache_dir: Path = Field(Path("canaryloop-judge-cache"), description="The folder that caches replies.")
    judge_calibration_file: Path = Field(
        Path("judge-calibration.json"), description="The file of the last calibration."
    )
    judge_min_agreement: float = Field(0.8, ge=0, le=1, description="A run warns of a judge that agrees less.")
    judge_daily_cap: NonNegativeInt = Field(0, description="The most live sessions to judge in a day. 0 is off.")
    judge_sample_share: float = Field(0.1, gt=0, le=1, description="The share of live sessions to judge.")
    judge_agents: tuple[str, ...] = Field((), description="The agents whose live sessions are judged. Empty means all.")

    @field_validator("judge_url")
    @classmethod
    def _check_judge_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query is not None or url.fragment is not None):
            raise ValueError("it must look like https://llm.example.com/v1, with any key in judge_api_key")
        return url and HttpUrl(str(url).rstrip("/").removesuffix("/chat/completions"))

    @field_validator("judge_api_key")
    @classmethod
    def _check_judge_key(cls, given: SecretStr | None) -> SecretStr | None:
        key = given.get_secret_value().strip() if given else ""
        if not (key.isascii() and key.isprintable()):
            raise ValueError("it must be one line of ASCII")
        return SecretStr(key) if key else None

    @field_validator("judge_parameters")
    @classmethod
    def _check_judge_parameters(cls, parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if parameters.keys() & _OUR_PARAMETERS:
            raise ValueError(f"it cannot set {', '.join(_OUR_PARAMETERS)}")
        return parameters

    @field_validator("judge_cache_dir", "judge_calibration_file")
    @classmethod
    def _expand_judge_home(cls, path: Path) -> Path:
        return path.expanduser() if path.parts[:1] == ("~",) else path

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        if (self.judge_url or self.judge_model or self.judge_daily_cap) and not (self.judge_url and self.judge_model):
            raise ValueError("The judge needs both judge_url and judge_model")
        return self
