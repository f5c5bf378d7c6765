from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from canaryloop.errors import InputError, file_errors
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.regress_runs import is_on_service, open_run


def diff(
    service: Service,
    old: Annotated[str, Argument(metavar="OLD", help="The released version's run: a file, or run:ID on the service.")],
    new: Annotated[str, Argument(metavar="NEW", help="The new version's run.")],
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write a comment for a pull request.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write one HTML file that needs no other.")] = None,
    retired: Annotated[
        list[str] | None,
        Option(metavar="ID", help="A must_pass case that NEW may leave out. Repeatable. Not needed with run:ID."),
    ] = None,
) -> None:
    """Show the cases that went from right to wrong, and all else that changed between two runs.

    Exits with 1 if a case went from right to wrong, a must_pass case or a safety check that passed in OLD failed, or a
    case failed that has no result in OLD. Otherwise exits with 3 if NEW is unfinished, is not judged, has a case still
    to confirm or leaves out a must_pass case, or if no case was compared. 2 is a mistake or a failure of the command.
    """
    from canaryloop.regression.diff.compare import compare_runs, retired_in
    from canaryloop.regression.diff.junit import as_junit
    from canaryloop.regression.diff.markdown import as_markdown
    from canaryloop.service.cli.commands.cases_source import fetch_cases
    from canaryloop.service.cli.terminal.diff import print_diff
    from canaryloop.service.http.pages.runs_file import as_html

    outputs = [(path, write) for path, write in ((markdown, as_markdown), (junit, as_junit), (html, as_html)) if path]
    taken = {Path(old).resolve(), Path(new).resolve()}
    for path, _ in outputs:
        if path.suffix.lower() == ".jsonl" or path.resolve() in taken:
            raise InputError(f"{path} is a run or another output, and would be overwritten. Name another file.")
        taken.add(path.resolve())
    old_run, new_run, left_out = open_run(old, service), open_run(new, service), set(retired or ())
    if is_on_service(old) or is_on_service(new):
        left_out |= retired_in(old_run, fetch_cases(service, {"status": "retired"}))
    found = compare_runs(old_run, new_run, left_out)
    # Before anything is printed, since `| head` may end the command there.
    for path, write in outputs:
        with file_errors(path, "written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(write(found), encoding="utf-8")
    if service.as_json:
        echo(found.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_diff(found)
    raise Exit(found.exit_code)
