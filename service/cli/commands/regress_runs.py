"""The commands for runs that the service keeps."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Argument, Option, echo

from canaryloop.errors import InputError
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.sql import Parameters, Query, print_rows, read_parameters, read_query
from canaryloop.service.cli.console import progress_bar

if TYPE_CHECKING:
    from canaryloop.regression.runs.models import Run

_ON_SERVICE = "run:"


def is_on_service(name: str) -> bool:
    return name.startswith(_ON_SERVICE)


def open_run(name: str, service: Service) -> "Run":
    """Read a run from a file, or from the service if its name is `run:ID`."""
    from canaryloop.regression.runs.models import Run
    from canaryloop.regression.runs.run_file import read_run

    if not is_on_service(name):
        if not Path(name).exists():
            raise InputError(f"There is no file {name}. A run on the service is named {_ON_SERVICE}ID.")
        return read_run(Path(name))
    run_id = quote(name.removeprefix(_ON_SERVICE), safe="", errors="replace")
    return Run.model_validate(service.get(f"/v1/runs/{run_id}"))


def send(
    service: Service, file: Annotated[Path, Argument(metavar="FILE", help="A run, as `regress run` wrote it.")]
) -> None:
    """Send a run to the service.

    Sending it again changes nothing, and a resumed run replaces its earlier self.
    """
    from canaryloop.regression.runs.run_file import read_run

    reply = service.call("POST", "/v1/runs", json=read_run(file).model_dump(mode="json"))
    run = reply["run"]
    name = f"{_ON_SERVICE}{run['run_id']}"
    sentence = f"Sent {name}, with {counted(run['cases'], 'case')}.{'' if run['finished'] else ' It is unfinished.'}"
    service.print(reply, sentence if reply["changed"] else f"The service has {name} already, or more of it.")


def list_runs(
    service: Service, agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's runs.")] = None
) -> None:
    """List the service's runs, the latest first."""
    from datetime import UTC

    from canaryloop.regression.diff.outcomes import RunSummary
    from canaryloop.regression.diff.texts import format_cases, format_cost, format_rate
    from canaryloop.service.cli.terminal.tables import format_time, print_table

    reply = service.get("/v1/runs", agent=agent)
    if service.as_json or not reply["runs"]:
        return service.print(reply, "There are no runs. `canaryloop regress send FILE` sends one.")
    rows = [
        [
            f"{_ON_SERVICE}{run.run_id}",
            run.agent or "",
            run.version or "",
            format_time(run.started_at.astimezone(UTC)),
            format_cases(run),
            format_rate(run.pass_rate),
            format_cost(run.cost),
        ]
        for run in map(RunSummary.model_validate, reply["runs"])
    ]
    return print_table(["Run", "Agent", "Version", "Started (UTC)", "Cases", "Pass rate", "Cost"], rows)


def sql(
    service: Service,
    query: Query,
    names: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Files, or run:ID. Default: all the service's runs.")
    ] = None,
    parameters: Parameters = None,
) -> None:
    """Query eval_result, which has a row for each case of each run.

    The query runs here, on a copy, so it works beside a running service and cannot change its data.
    """
    from canaryloop.regression.history.queries import query_runs

    values, text = read_parameters(parameters), read_query(query)
    names = names or [_ON_SERVICE + run["run_id"] for run in service.get("/v1/runs")["runs"]]

    def opened() -> Iterator["Run"]:
        with progress_bar("Reading runs") as progress:
            for done, name in enumerate(names):
                progress(done, len(names))
                yield open_run(name, service)

    columns, rows = query_runs(opened(), text, values)
    if service.as_json:
        echo(json.dumps({"rows": [dict(zip(columns, row, strict=True)) for row in rows]}, default=str, indent=2))
    else:
        print_rows(columns, rows)
