"""Settings. A flag wins over a CANARYLOOP_* variable, which wins over the TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from canaryloop.errors import InputError
from canaryloop.settings.access import AccessSettings
from canaryloop.settings.checks import Checks, Database
from canaryloop.settings.judge import JUDGE_SCORE, JudgeSettings
from canaryloop.settings.langfuse import LangfuseSettings
from canaryloop.settings.limits import LimitSettings
from canaryloop.settings.otlp import OtlpSettings
from canaryloop.settings.redaction import RedactionSettings

DEFAULT_FILE = Path("canaryloop.toml")

KafkaName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
_WEBHOOK_SECRET = re.compile(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_TEST_ENVIRONMENTS = (
    *("dev", "develop", "development", "local", "localhost", "sandbox", "preview", "ci", "e2e"),
    *("test", "tests", "testing", "loadtest", "qa", "uat", "sit", "stage", "staging", "stg"),
    *("preprod", "pre-prod", "preproduction", "pre-production", "nonprod", "non-prod", "non-production"),
    *("开发", "本地", "沙箱", "测试", "压测", "联调", "预发", "预生产", "非生产", "測試", "開發"),
)


class Price(BaseModel):
    """USD per million tokens. Cache reads and cache writes cost as much as other input unless they are given."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    daily_usd: PositiveFloat | None = None
    monthly_usd: PositiveFloat | None = None


Topic = Literal["verdict", "budget", "digest"]


class Channel(BaseModel):
    """Where notifications go. Whoever has its address can post there, so that is a secret too."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    kind: Literal["webhook", "slack", "feishu", "dingtalk"]
    url: SecretStr
    secret: SecretStr | None = None
    topics: tuple[Topic, ...] = Field(("verdict", "budget", "digest"), min_length=1)
    agents: tuple[str, ...] = ()

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        try:
            return SecretStr(str(HttpUrl(url.get_secret_value().strip())))
        except ValidationError:
            raise ValueError("it must be the whole address, from https:// on") from None

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, given: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if not (secret := given.get_secret_value().strip() if given else ""):
            return None
        if info.data.get("kind") == "slack":
            raise ValueError("Slack's incoming webhooks are not signed, so leave it out")
        if info.data.get("kind") == "webhook" and not _WEBHOOK_SECRET.fullmatch(secret):
            raise ValueError("it must be whsec_ and 24 or more bytes in Base64, as from `openssl rand -base64 32`")
        return SecretStr(secret)


class Settings(AccessSettings, LangfuseSettings, LimitSettings, OtlpSettings, RedactionSettings, JudgeSettings):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    data_dir: Path = Field(Path("canaryloop-data"), description="The folder of the embedded ClickHouse.")
    clickhouse_url: SecretStr | None = Field(None, description="A ClickHouse server to use instead.")
    clickhouse_password: SecretStr | None = Field(None, description="Its password, to keep it out of the URL.")
    clickhouse_ca_file: FilePath | None = Field(None, description="The authority that signed its certificate, as PEM.")
    kafka_servers: str | None = Field(None, description="Brokers, as host:port,host:port. Events then go by Kafka.")
    kafka_topic: KafkaName = Field("canaryloop-events", description="The topic of events.")
    kafka_group: KafkaName = Field("canaryloop", description="The workers' consumer group.")
    kafka_partitions: PositiveInt = Field(12, description="For a topic of events that has to be created.")
    kafka_replicas: PositiveInt | None = Field(None, description="For a new topic. Default: one a broker, up to 3.")
    kafka_retention_hours: PositiveInt = Field(168, description="For a topic of events that has to be created.")
    kafka_dead_letter_hours: PositiveInt = Field(720, description="The retention of a new topic of dead letters.")
    kafka_event_bytes: int = Field(1_000_000, ge=10_000, le=50_000_000, description="The largest event on Kafka.")
    kafka_tls: bool = Field(False, description="Reach the brokers over TLS.")
    kafka_ca_file: FilePath | None = Field(None, description="The authority that signed their certificates, as PEM.")
    kafka_cert_file: FilePath | None = Field(None, description="A client certificate, as PEM.")
    kafka_key_file: FilePath | None = Field(None, description="Its key, unless the same file holds that.")
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    worker_port: int | None = Field(None, ge=0, le=65535, description="Where `worker` answers probes and scrapes.")
    host: str = Field("127.0.0.1", description="The address that `serve` listens on.")
    port: int = Field(8470, ge=0, le=65535, description="The port that `serve` listens on.")
    url: str = Field("http://127.0.0.1:8470", description="Where commands find the service.")
    retry_seconds: NonNegativeFloat = Field(30, description="How long `import` retries a body that is not taken.")
    buffer_bytes: PositiveInt = Field(64 * 2**20, description="How much may wait to be written before callers get 503.")
    maturity_minutes: NonNegativeFloat = Field(30, description="How long after its start a session counts.")
    evaluate_seconds: PositiveFloat = Field(10, description="How often each open rollout is evaluated.")
    text_retention_days: float | None = Field(None, gt=0, le=10_000, description="How long end users' text is kept.")
    number_retention_days: float | None = Field(None, gt=0, le=10_000, description="How long sessions are kept.")
    anonymous_users: tuple[str, ...] = Field(
        ("anonymous", "anon", "guest", "unknown", "none", "null", "undefined", "匿名", "游客"),
        description="User ids that mean no user, in any letter case.",
    )
    placeholder_sessions: tuple[str, ...] = Field(
        (
            *("default", "none", "null", "nil", "undefined", "unknown", "anonymous", "n/a", "nan", "-", "0", "-1"),
            *("default_session", "default-session", "no_session", "no-session", "<nil>", "[object Object]"),
            *("00000000-0000-0000-0000-000000000000", "0" * 32, "默认", "默认会话", "无", "空", "未知"),
        ),
        description="Session ids that mean no session, in any letter case.",
    )
    handoff_tools: tuple[str, ...] = Field(
        ("transfer_to_human_agents", "transfer_to_human", "handoff_to_human", "escalate_to_human", "转人工"),
        description="Tools whose call is a handoff.",
    )
    handoff_exempt_scenarios: tuple[str, ...] = Field((), description="Scenarios in which a handoff is the policy.")
    test_environments: tuple[str, ...] = Field(
        _TEST_ENVIRONMENTS, description="Environments that are left out wherever an agent has other traffic too."
    )
    score_thresholds: dict[str, float] = Field(
        {}, validate_default=True, description="A score under its threshold queues its turn for review."
    )
    review_budget: int = Field(100, ge=1, le=2000, description="How many items a week's batch holds.")
    review_sample: int = Field(5, ge=0, le=100, description="Random unflagged sessions to review, per agent and week.")
    review_time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="The zone in which review weeks begin.")
    second_review_share: float = Field(
        0, ge=0, le=1, description="The share of decided items that a second reviewer gets."
    )
    overview_seconds: PositiveFloat = Field(
        15, description="How often agents' quality and spend are measured, at most."
    )
    budgets: dict[str, Budget] = Field({}, description="By agent.")
    budget_time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="The zone in which a budget's day and month begin.")
    channels: dict[str, Channel] = Field({}, description="Where notifications go, by a name of your choice.")
    public_url: HttpUrl | None = Field(None, description="Where people open the pages, for links in notifications.")
    digest_hour: int = Field(9, ge=0, le=23, description="The hour on Monday at which last week's digest is sent.")
    browser_secret: SecretStr | None = Field(None, min_length=32, description="Signs the tokens of browsers.")
    browser_origins: tuple[str, ...] = Field((), description="The origins whose pages may send feedback.")
    prices: dict[str, Price] = Field({}, description="Prices by model name, over those of the price library.")
    databases: dict[str, Database] = Field({}, description="Where the cases' SQL runs, by name.")
    checks: Checks = Field(Checks(), description="What a regression run asks of every case.")
    endpoint_headers: dict[str, SecretStr] = Field({}, description="Sent to the agent's endpoint in a regression run.")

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

    @field_validator("score_thresholds")
    @classmethod
    def _queue_what_the_judge_fails(cls, thresholds: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        return {JUDGE_SCORE: 1.0} | thresholds if info.data.get("judge_daily_cap") else thresholds

    @field_validator("channels", mode="before")
    @classmethod
    def _check_channel_names(cls, channels: object) -> object:
        """Before any error can quote a name, which may be an address in the wrong place."""
        if isinstance(channels, dict) and not all(re.fullmatch(r"[\w-]{1,64}", str(name)) for name in channels):
            raise ValueError("a channel's name has up to 64 letters, digits, '_' and '-'")
        return channels

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query is not None or url.fragment is not None):
            raise ValueError("it must look like https://canaryloop.example.com, with no password, '?' or '#'")
        return url

    @field_validator("browser_secret", mode="before")
    @classmethod
    def _trim_browser_secret(cls, secret: object) -> object:
        """As the client does: a secret from a file often ends in a line break."""
        return secret.strip() if isinstance(secret, str) else secret

    @field_validator("browser_origins")
    @classmethod
    def _spell_origins_as_browsers_do(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(?i)https?://[^\s/?#@*,]+/?", origin.strip()) for origin in origins):
            raise ValueError("each must look like https://shop.example.com, with no path and no '*'")
        return tuple(str(HttpUrl(origin)).removesuffix("/") for origin in origins)

    @field_validator("kafka_servers", mode="before")
    @classmethod
    def _check_brokers(cls, servers: object) -> str | None:
        if servers is None:
            return None
        brokers = re.findall(r"[^\s,;]+", ",".join(map(str, servers)) if isinstance(servers, list) else str(servers))
        if not brokers or not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", each) for each in brokers):
            raise ValueError("it must look like kafka-1:9092,kafka-2:9092, with ports and no scheme")
        return ",".join(brokers)

    @model_validator(mode="after")
    def _check_kafka(self) -> Self:
        signing_in = (self.kafka_sasl_mechanism, self.kafka_username, self.kafka_password)
        if any(signing_in) and not all(signing_in):
            raise ValueError("SASL needs all three of kafka_sasl_mechanism, kafka_username and kafka_password")
        if (self.kafka_ca_file or self.kafka_cert_file or self.kafka_key_file) and not self.kafka_tls:
            raise ValueError("A certificate is set for Kafka, but kafka_tls is off")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        return self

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
