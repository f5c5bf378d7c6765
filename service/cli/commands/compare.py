from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from canaryloop.errors import InputError, validating
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.flags import ComparisonFlags, FileFlags, given
from canaryloop.service.cli.console import progress_bar, tell
from canaryloop.settings import Settings

if TYPE_CHECKING:
    from canaryloop.analysis.comparison.options import Options
    from canaryloop.analysis.comparison.report import Report
    from canaryloop.ingest.files.mapping import FieldMap


def compare(
    reading: FileFlags,
    rules: ComparisonFlags,
    service: Service,
    control: Annotated[str, Option(metavar="VERSION", help="The version to compare against.")],
    canary: Annotated[str, Option(metavar="VERSION", help="The version on trial.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Event files, folders or patterns. Without any, the service is asked."),
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Needed where several agents have these versions.")
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Leave out what began before this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Leave out what began from this time on.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the report as one HTML file that needs nothing else.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Also search for the causes of any harm.")] = False,
) -> None:
    """Compare two versions from event files, with no server, or on a service.

    The exit code is 0 whatever the verdict.
    """
    from canaryloop.analysis.comparison.options import Options
    from canaryloop.analysis.comparison.report import Report
    from canaryloop.clock import utc_now
    from canaryloop.service.cli.terminal.causes import print_causes
    from canaryloop.service.cli.terminal.report import print_report

    if files and service.url:
        raise InputError("Give event files or --url, and not both.")
    settings, field_map = service.settings, reading.field_map()
    chosen = given(**vars(rules), since=since, until=until)
    with validating("option"):
        options = Options.model_validate(chosen, context=field_map.time_zone)
    if html:
        _check_destination(html)
    now, address = utc_now(), None
    if files:
        report = _compare_files(
            files, field_map, settings, (agent, control, canary), options, now, explain=explain, period=bool(html)
        )
    else:
        times = {name: time.isoformat() for name, time in options if isinstance(time, datetime)}
        query = chosen | times | given(agent=agent, control=control, canary=canary, explain=explain or None)
        query |= given(period=bool(html) or None)
        with service.connect() as remote:
            report = Report.model_validate(remote.call("GET", "/v1/compare", params=query, slow=True))
        address = remote.address
    if service.as_json:
        echo(report.model_dump_json(indent=2).encode())
    else:
        print_report(report)
        if report.causes is not None:
            print_causes(report.causes, address)
    if html:
        from canaryloop.service.http.pages.report_file import write_report

        write_report(report, html, now)
        tell(f"Wrote {html}.")


def _compare_files(
    files: list[Path],
    field_map: "FieldMap",
    settings: Settings,
    names: tuple[str | None, str, str],
    options: "Options",
    now: datetime,
    *,
    explain: bool,
    period: bool,
) -> "Report":
    """Compare the agent, control and canary that `names` gives."""
    from canaryloop.analysis.comparison.compare import compare as compare_versions
    from canaryloop.analysis.comparison.period import with_period
    from canaryloop.analysis.explanation.versions import explained
    from canaryloop.analysis.sessions.inventory import count_orphans, versions_by_agent
    from canaryloop.service.cli.commands.event_files import settled_files

    agent, control, canary = names
    with settled_files(files, field_map, settings, now) as store:
        with store.connection() as connection:
            agents = versions_by_agent(connection)
        # Of every agent, since a misspelt agent is one way to make orphans.
        for name in agents:
            if orphans := count_orphans(store, name):
                tell(f"Left out {counted(orphans, 'orphan')} of the agent {name!r}. An orphan matches no turn.")
        with progress_bar("Comparing"):
            report = compare_versions(
                store, settings, agent=agent, control=control, canary=canary, options=options, now=now
            )
            report = with_period(store, settings, report, options, now) if period else report
            return explained(store, settings, report, options, now) if explain else report


def _check_destination(html: Path) -> None:
    """Before the long part. In `--html *.jsonl`, the shell makes an event file the destination."""
    if html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The file after --html would be overwritten, so it must end in .html. {html} does not.")
    if not html.parent.is_dir():
        raise InputError(f"Cannot write {html}: there is no folder {html.parent}.")
