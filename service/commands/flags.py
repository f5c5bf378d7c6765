"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Event files: JSON Lines, JSON, CSV or Parquet, gzipped or not.")
]
Maps = Annotated[
    list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="Read a field from another column. Repeatable.")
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
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="The TOML settings file. Default: canaryloop.toml, if any.")
]
DataDir = Annotated[Path | None, Option("--data-dir", metavar="DIR", help="The data folder. Default: canaryloop-data.")]
Host = Annotated[str | None, Option("--host", metavar="HOST", help="The address to listen on. Default: 127.0.0.1.")]
Port = Annotated[int | None, Option("--port", metavar="PORT", help="The port; 0 picks a free one. Default: 8470.")]
Url = Annotated[str | None, Option("--url", metavar="URL", help="The service. Default: http://127.0.0.1:8470.")]
