from pathlib import Path
from typing import Annotated

from typer import Option, echo

from canaryloop.errors import InputError, validating
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.flags import ComparisonFlags, Config, FileFlags, Files, Json, given
from canaryloop.service.cli.console import progress_bar, tell
from canaryloop.settings import load_settings


def compare(
    reading: FileFlags,
    rules: ComparisonFlags,
    files: Files,
    control: Annotated[str, Option(metavar="VERSION", help="The version to compare against.")],
    canary: Annotated[str, Option(metavar="VERSION", help="The version on trial.")],
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Needed where several agents have these versions.")
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Leave out what began before this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Leave out what began from this time on.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the report as one HTML file that needs nothing else.")
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Compare two versions from event files, with no server.

    The exit code is 0 whatever the verdict.
    """
    from canaryloop.analysis.comparison.compare import compare as compare_versions
    from canaryloop.analysis.comparison.options import Options
    from canaryloop.analysis.comparison.period import find_period
    from canaryloop.analysis.sessions.inventory import count_orphans, versions_by_agent
    from canaryloop.clock import utc_now
    from canaryloop.service.cli.commands.event_files import settled_files
    from canaryloop.service.cli.terminal.report import print_report

    settings = load_settings(config)
    field_map = reading.field_map()
    with validating("option"):
        options = Options.model_validate(given(**vars(rules), since=since, until=until), context=field_map.time_zone)
    if html:
        _check_destination(html)
    now = utc_now()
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
        period = find_period(store, settings, report, options, now)
    if as_json:
        echo(report.model_dump_json(indent=2).encode())
    else:
        print_report(report)
    if html:
        from canaryloop.service.http.pages.report_file import write_report

        write_report(report, period, html, now)
        tell(f"Wrote {html}.")


def _check_destination(html: Path) -> None:
    """Before the long part. In `--html *.jsonl`, the shell makes an event file the destination."""
    if html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The file after --html would be overwritten, so it must end in .html. {html} does not.")
    if not html.parent.is_dir():
        raise InputError(f"Cannot write {html}: there is no folder {html.parent}.")
