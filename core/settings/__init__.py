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

from canaryloop.errors import InputError, validating
from canaryloop.settings.access import AccessSettings
from canaryloop.settings.checks import Checks, Database
from canaryloop.settings.judge import JUDGE_SCORE, JudgeSettings
from canaryloop.settings.langfuse import LangfuseSettings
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

    input: NonNegativeFloat = Field(description="The price of input tokens.")
    output: NonNegativeFloat = Field(description="The price of output tokens.")
    cached_input: NonNegativeFloat | None = Field(None, description="The price of input read from a cache.")
    cache_write: NonNegativeFloat | None = Field(None, description="The price of input written to a cache.")


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    daily_usd: PositiveFloat | None = Field(None, description="The budget for a calendar day.")
    monthly_usd: PositiveFloat | None = Field(None, description="The budget for a calendar month.")


Topic = Literal["verdict", "budget", "digest"]


class Channel(BaseModel):
    """A destination for notifications. Its address is a secret, since whoever has it can post there."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    kind: Literal["webhook", "slack", "feishu", "dingtalk"] = Field(description="What receives the messages.")
    url: SecretStr = Field(description="The channel's webhook address.")
    secret: SecretStr | None = Field(None, description="The key that signs each message.")
    topics: tuple[Topic, ...] = Field(
        ("verdict", "budget", "digest"), min_length=1, description="What the channel is told about."
    )
    agents: tuple[str, ...] = Field((), description="The agents that it is told about. Empty means all.")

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


class Settings(AccessSettings, LangfuseSettings, OtlpSettings, RedactionSettings, JudgeSettings):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    data_dir: Path = Field(
        Path("canaryloop-data"), description="The folder in which the embedded ClickHouse keeps its data."
    )
    clickhouse_url: SecretStr | None = Field(
        None, description="A ClickHouse server to use in place of the embedded one."
    )
    clickhouse_password: SecretStr | None = Field(None, description="The server's password, to keep it out of the URL.")
    clickhouse_ca_file: FilePath | None = Field(
        None, description="A PEM file of the authority that signed the server's certificate."
    )
    kafka_servers: str | None = Field(None, description="The brokers, as `host:port,host:port`.")
    kafka_topic: KafkaName = Field(
        "canaryloop-events", description="The topic of events. The topic of dead letters adds `-dead`."
    )
    kafka_group: KafkaName = Field("canaryloop", description="The workers' consumer group.")
    kafka_partitions: PositiveInt = Field(12, description="The partitions of a newly created topic of events.")
    kafka_replicas: PositiveInt | None = Field(
        None, description="The replicas of a newly created topic. The default is one for each broker, up to 3."
    )
    kafka_retention_hours: PositiveInt = Field(168, description="The retention of a newly created topic of events.")
    kafka_dead_letter_hours: PositiveInt = Field(720, description="The retention of a newly created dead-letter topic.")
    kafka_event_bytes: int = Field(1_000_000, ge=10_000, le=50_000_000, description="A larger event is refused.")
    kafka_tls: bool = Field(False, description="Whether to reach the brokers over TLS.")
    kafka_ca_file: FilePath | None = Field(
        None, description="A PEM file of the authority that signed the brokers' certificates."
    )
    kafka_cert_file: FilePath | None = Field(None, description="A PEM file of the client's certificate.")
    kafka_key_file: FilePath | None = Field(None, description="A PEM file of the client's key, with no password.")
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        None, description="How to sign in to the brokers."
    )
    kafka_username: str | None = Field(None, description="The user name for SASL.")
    kafka_password: SecretStr | None = Field(None, description="The password for SASL.")
    worker_port: int | None = Field(None, ge=0, le=65535, description="The port for a worker's probes and metrics.")
    host: str = Field("127.0.0.1", description="The address that `serve` listens on.")
    port: int = Field(8470, ge=0, le=65535, description="The port that `serve` listens on. 0 picks a free one.")
    url: str = Field("http://127.0.0.1:8470", description="The address at which commands find the service.")
    retry_seconds: NonNegativeFloat = Field(30, description="How long `import` and `gate` retry a failing service.")
    max_agents: PositiveInt = Field(500, description="The most agents that may send events within 24 hours.")
    max_versions: PositiveInt = Field(500, description="The most versions of one agent within 24 hours.")
    ingest_requests_per_second: PositiveFloat = Field(10_000, description="Each address's limit for sending data.")
    browser_requests_per_second: PositiveFloat = Field(100, description="Each address's limit on the browser's route.")
    other_requests_per_second: PositiveFloat = Field(500, description="Each address's limit for other requests.")
    buffer_bytes: PositiveInt = Field(64 * 2**20, description="Past this many unwritten bytes, callers get 503.")
    maturity_minutes: NonNegativeFloat = Field(30, description="How long after its start a session counts.")
    evaluate_seconds: PositiveFloat = Field(10, description="How often each open rollout is evaluated.")
    most_tested_rows: int = Field(
        250_000, ge=1000, description="Past this many sessions or turns of a version, the tests use a random sample."
    )
    text_retention_days: float | None = Field(None, gt=0, le=10_000, description="After how many days text is emptied.")
    number_retention_days: float | None = Field(
        None, gt=0, le=10_000, description="After how many days sessions are deleted."
    )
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
        _TEST_ENVIRONMENTS, description="Environments that are left out if the agent has other traffic too."
    )
    score_thresholds: dict[str, float] = Field(
        {}, validate_default=True, description="By a score's name, the value under which it queues its turn for review."
    )
    review_budget: int = Field(100, ge=1, le=2000, description="How many items a week's batch holds.")
    review_sample: int = Field(5, ge=0, le=100, description="Random sessions to review for each agent and week.")
    review_time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="The time zone in which review weeks begin.")
    second_review_share: float = Field(
        0, ge=0, le=1, description="The share of decided items that a second reviewer gets."
    )
    overview_seconds: PositiveFloat = Field(15, description="The shortest time between two measurements of all agents.")
    budgets: dict[str, Budget] = Field({}, description="Limits on spend, by the agent's name.")
    budget_time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="The time zone of a budget's day and month.")
    channels: dict[str, Channel] = Field({}, description="Where notifications go, by a name of your choice.")
    public_url: HttpUrl | None = Field(None, description="The address at which people open the pages, for links.")
    digest_hour: int = Field(9, ge=0, le=23, description="The hour on Monday at which last week's digest is sent.")
    browser_secret: SecretStr | None = Field(None, min_length=32, description="The key that signs browsers' tokens.")
    browser_origins: tuple[str, ...] = Field((), description="The origins whose pages may send feedback.")
    prices: dict[str, Price] = Field({}, description="Your own prices by model, which win over the built-in ones.")
    databases: dict[str, Database] = Field({}, description="The databases on which cases' SQL runs, by name.")
    checks: Checks = Field(Checks(), description="What a regression run requires of every case.")
    endpoint_headers: dict[str, SecretStr] = Field({}, description="Headers that a regression run sends to the agent.")

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, folder: Path) -> Path:
        """Expand `~`, since no shell does so in a TOML file or in `--data-dir=~/data`."""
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
        """Check the names first, so that no later error quotes an address that was put in a name's place."""
        if isinstance(channels, dict) and not all(re.fullmatch(r"[\w-]{1,64}", str(name)) for name in channels):
            raise ValueError("a channel's name has up to 64 letters, digits, '_' and '-'")
        return channels

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query is not None or url.fragment is not None):
            raise ValueError("it must look like https://canaryloop.example.com, with no password, '?' or '#'")
        return url

    @field_validator("browser_secret", "redaction_key", mode="before")
    @classmethod
    def _trim_secret(cls, secret: object) -> object:
        """Strip the line break that a secret from a file often ends in, as the client does."""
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
    with validating("setting"):
        return Settings.model_validate(from_file | variables | given)
