"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from canaryloop.errors import InputError

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Event files: JSON Lines, JSON, CSV, .xlsx or Parquet.")]
Maps = Annotated[
    list[str] | None,
    Option(
        "--map", metavar="FIELD=COLUMN", help="Read a field from another column. End with :s for seconds. Repeatable."
    ),
]
Sets = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Give every event this value. Repeatable.")
]
TimeZone = Annotated[
    str | None,
    Option(
        "--time-zone", metavar="ZONE", help="The zone of times that name none, such as Asia/Shanghai. Default: UTC."
    ),
]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    Option("--date-order", help="How to read a date such as 01/02/2026. Default: as the rest of its column shows."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="The TOML settings file. Default: canaryloop.toml, if any.")
]
DataDir = Annotated[Path | None, Option("--data-dir", metavar="DIR", help="The data folder. Default: canaryloop-data.")]
Host = Annotated[str | None, Option("--host", metavar="HOST", help="The address to listen on. Default: 127.0.0.1.")]
Port = Annotated[int | None, Option("--port", metavar="PORT", help="The port; 0 picks a free one. Default: 8470.")]
Kafka = Annotated[
    str | None, Option("--kafka", metavar="HOST:PORT,...", help="Kafka's brokers. Default: the setting kafka_servers.")
]
Url = Annotated[str | None, Option("--url", metavar="URL", help="The service. Default: http://127.0.0.1:8470.")]

Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="Only this agent.")]
Scenario = Annotated[str | None, Option("--scenario", metavar="NAME", help="Only this scenario.")]

Guards = Annotated[
    list[str] | None,
    Option("--guard", metavar="METRIC", help="A metric that decides, in place of the defaults. Repeatable."),
]
Margins = Annotated[
    list[str] | None,
    Option("--margin", metavar="METRIC=MARGIN", help="Such as handoff=1pt or cost=10%. Makes it a guard. Repeatable."),
]
Directions = Annotated[
    list[str] | None,
    Option("--direction", metavar="score:NAME=WAY", help="Whether higher or lower is better for a score. Repeatable."),
]
Alpha = Annotated[
    str | None, Option("--alpha", metavar="SHARE", help="The most that either error may be. Default: 5%.")
]
Maturity = Annotated[
    float | None,
    Option("--maturity-minutes", metavar="MINUTES", help="How long after its start a session counts. Default: 30."),
]
Deadline = Annotated[
    str | None, Option("--deadline", metavar="WHEN", help="When wait becomes inconclusive: a time, or such as 48h.")
]
ShareFlag = Annotated[
    str | None, Option("--share", metavar="SHARE", help="The canary's intended share of users, such as 10% or 0.1.")
]
SegmentBy = Annotated[
    list[str] | None,
    Option(
        "--by", metavar="FIELD", help="Segment by scenario (default), user_role, model or an attribute. Repeatable."
    ),
]
Where = Annotated[
    list[str] | None,
    Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Count only this scenario, role, model or value of an attribute, such as environment. Repeatable.",
    ),
]
BeforeAfter = Annotated[
    bool, Option("--before-after", help="Compare versions that ran at different times, accepting any drift.")
]


def given(**values: object) -> dict[str, Any]:
    """The flags that were given."""
    return {name: value for name, value in values.items() if value is not None and value is not False}


def require_text(*arguments: str | None) -> None:
    """Python gives an argument's bytes that are not UTF-8 as lone surrogates."""
    if any("\ud800" <= each <= "\udfff" for argument in arguments for each in argument or ""):
        raise InputError("An argument is not valid text. Check that the terminal uses UTF-8.")
