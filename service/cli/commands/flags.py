"""The arguments and flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from canaryloop.errors import InputError

if TYPE_CHECKING:
    from canaryloop.ingest.files.mapping import FieldMap

Text = str | None
Texts = list[str] | None
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Event files: JSON Lines, JSON, CSV, .xlsx or Parquet.")]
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


def text_flag(flag: str, metavar: str, help_text: str) -> Any:
    return Option(flag, metavar=metavar, help=help_text)


@dataclass(frozen=True)
class FileFlags:
    """The flags that say how to read event files."""

    maps: Annotated[
        Texts,
        text_flag("--map", "FIELD=COLUMN", "Read a field from another column. End with :s for seconds. Repeatable."),
    ] = None
    sets: Annotated[Texts, text_flag("--set", "FIELD=VALUE", "Give every event this value. Repeatable.")] = None
    time_zone: Annotated[
        Text, text_flag("--time-zone", "ZONE", "The zone of times that name none, such as Asia/Shanghai. Default: UTC.")
    ] = None
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        Option("--date-order", help="How to read a date such as 01/02/2026. Default: as the rest of its column shows."),
    ] = None

    def field_map(self) -> "FieldMap":
        from canaryloop.ingest.files.mapping import FieldMap

        return FieldMap.parse(self.maps or [], self.sets or [], self.time_zone, self.date_order)


@dataclass(frozen=True)
class GuardFlags:
    """The flags that say how a canary is judged, in a plan as well as in a comparison."""

    guards: Annotated[
        Texts, text_flag("--guard", "METRIC", "A metric that decides, in place of the defaults. Repeatable.")
    ] = None
    margins: Annotated[
        Texts, text_flag("--margin", "METRIC=MARGIN", "Such as handoff=1pt or cost=10%. Makes it a guard. Repeatable.")
    ] = None
    directions: Annotated[
        Texts, text_flag("--direction", "score:NAME=WAY", "Whether higher or lower is better for a score. Repeatable.")
    ] = None
    alpha: Annotated[Text, text_flag("--alpha", "SHARE", "The highest chance of each error. Default: 5%.")] = None
    maturity_minutes: Annotated[
        float | None, Option(metavar="MINUTES", help="How long after its start a session counts. Default: 30.")
    ] = None
    where: Annotated[
        Texts, Option(metavar="FIELD=VALUE", help="Count only this scenario, role, model or attribute. Repeatable.")
    ] = None


@dataclass(frozen=True)
class ComparisonFlags(GuardFlags):
    """The options of a comparison, which a rollout takes too."""

    deadline: Annotated[Text, Option(metavar="WHEN", help="When wait becomes inconclusive: a time, or 48h.")] = None
    share: Annotated[Text, text_flag("--share", "SHARE", "The canary's intended share of users, such as 10%.")] = None
    by: Annotated[
        Texts,
        Option(metavar="FIELD", help="Segment by scenario (default), user_role, model or an attribute. Repeatable."),
    ] = None
    before_after: Annotated[
        bool, Option("--before-after", help="Compare versions that ran at different times, accepting any drift.")
    ] = False


def given(**values: object) -> dict[str, Any]:
    """Return the flags that were given."""
    return {name: value for name, value in values.items() if value is not None and value is not False}


def require_text(*arguments: str | None) -> None:
    """Refuse an argument that is not UTF-8, which Python hands over with lone surrogates."""
    if any("\ud800" <= each <= "\udfff" for argument in arguments for each in argument or ""):
        raise InputError("An argument is not valid text. Check that the terminal uses UTF-8.")
