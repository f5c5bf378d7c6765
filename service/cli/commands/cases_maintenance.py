"""`cases check` and `cases expand`, which also work on a file, and `cases clear-tools`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Argument, Exit, Option

from canaryloop.errors import InputError, NotFoundError
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.author import By, with_author
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.case_fields import CaseId, case_path
from canaryloop.service.cli.commands.flags import Agent, require_text
from canaryloop.service.cli.console import tell

if TYPE_CHECKING:
    from canaryloop.regression.runs.models import Run

Source = Annotated[
    str | None, Option("--cases", metavar="FILE_OR_URL", help="A file of cases. Default: the service's set.")
]


def check(
    service: Service,
    file: Annotated[str | None, Argument(metavar="[FILE]", help="The same as --cases.")] = None,
    source: Source = None,
    run_files: Annotated[
        list[Path] | None, Option("--run", metavar="FILE", help="A run, in place of the service's. Repeatable.")
    ] = None,
    agent: Agent = None,
) -> None:
    """Find broken reference SQL, duplicates, cases that fail in every run, and tools that were only prefilled.

    Exits with 1 if there are any, else with 3 if some reference SQL could not be tried. It changes nothing.
    """
    from canaryloop.regression.audit import FEWEST_RUNS, audit
    from canaryloop.regression.runs.run_file import read_run
    from canaryloop.regression.runs.selection import Filters
    from canaryloop.service.cli.commands.cases_source import load_cases, service_in
    from canaryloop.service.cli.terminal.tables import print_lines, print_table

    if file and source:
        raise InputError("Name the cases once. A run's file goes after --run.")
    source = file or source or service.settings.url
    cases = Filters(agent).apply(load_cases(source, agent, service.config))
    remote = replace(service, url=found[0]) if (found := service_in(source)) else None
    runs = _stored_runs(remote, agent) if remote and not run_files else map(read_run, run_files or [])
    prefilled = remote.get("/v1/prefilled-tools", agent=agent)["cases"] if remote else []
    report = audit(cases, runs, service.settings, {each["case"]["case_id"] for each in prefilled})
    candidates = {each.case_id for each in report.findings if each.kind not in ("not_checked", "prefilled_tools")}
    to_clear = sum(each.kind == "prefilled_tools" for each in report.findings)
    if service.as_json:
        print_json(report.model_dump(mode="json"))
    else:
        if report.findings:
            print_table(
                ["Case", "Finding", "Why"], [[each.case_id, each.kind, each.reason] for each in report.findings]
            )
        checked = f"Checked {counted(report.cases, 'case')} and {counted(report.runs, 'run')}"
        print_lines(f"{checked}: {counted(len(candidates), 'candidate')} to retire.")
    if to_clear:
        tell(f"{counted(to_clear, 'case')} may fail a fixed agent. `canaryloop cases clear-tools` clears such tools.")
    if report.runs < FEWEST_RUNS:
        tell(f"It takes {FEWEST_RUNS} runs of a case to say that it always fails. --run names a run's file.")
    if report.findings:
        raise Exit(1 if candidates or to_clear else 3)


def clear_tools(
    service: Service,
    case_ids: Annotated[list[str] | None, Argument(metavar="[CASE]...", help="Default: all such cases.")] = None,
    agent: Agent = None,
    by: By = None,
) -> None:
    """Clear the expected tools that cases took from their reviewed turns, and that nobody chose."""
    from canaryloop.service.cli.terminal.tables import print_lines

    reply = service.post("/v1/prefilled-tools/clear", **with_author(service.config, by, agent=agent, cases=case_ids))
    if service.as_json:
        return print_json(reply)
    cases = [each["case"] for each in reply["cases"]]
    lines = [f"{case['case_id']} no longer requires {', '.join(case['expected_tools'])}." for case in cases]
    return print_lines(*lines, f"Cleared the tools of {counted(len(cases), 'case')}.")


def _stored_runs(service: Service, agent: str | None) -> Iterator["Run"]:
    from canaryloop.regression.runs.models import Run

    for each in service.get("/v1/runs")["runs"]:
        if agent is None or each["agent"] in (None, agent):
            yield Run.model_validate(service.get(f"/v1/runs/{quote(each['run_id'], safe='')}"))


def expand(
    service: Service,
    case_id: CaseId,
    templates: Annotated[
        list[str], Option("--template", metavar="TEXT", help="A wording with slots, as 'Sales {when}?'. Repeatable.")
    ],
    slots: Annotated[
        list[str] | None, Option("--slot", metavar="'NAME=A|B'", help="A slot's values. Repeatable.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=1, max=10_000, help="Make at most this many.")] = 50,
    source: Source = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where the file's cases go. It may be the same.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the variations, and change nothing.")] = False,
    by: By = None,
) -> None:
    """Add variations to a case, from templates with slots. All of them must have the case's answer."""
    from canaryloop.regression import variations
    from canaryloop.review.cases.exports import export, replace_file
    from canaryloop.review.cases.files import read_case_file
    from canaryloop.review.cases.models import CaseEdit, apply_edit, make_case
    from canaryloop.service.cli.commands.cases_source import service_in
    from canaryloop.service.cli.terminal.tables import print_lines

    require_text(*templates, *(slots or []))
    wordings, possible = variations.expand(templates, variations.read_slots(slots or []), limit)
    remote = service_in(source) if source else (service.url, {})
    if remote:
        service = replace(service, url=remote[0])
        if out:
            raise InputError("--out is for a file's cases. Name the file with --cases.")
        stored = service.get(case_path(case_id))
        cases = {case_id: make_case(stored["case"])}
    else:
        if not out and not dry_run:
            raise InputError("Say with --out where the cases go, which may be the same file, or add --dry-run.")
        cases = {case.case_id: case for case in read_case_file(Path(source or ""))}
    if not (case := cases.get(case_id)):
        raise NotFoundError(f"{source} has no case {case_id!r}. Its first are {', '.join(list(cases)[:10])}.")
    added = [wording for wording in wordings if wording not in (case.question, *case.variations)]
    if remote and added and not dry_run:
        body = with_author(
            service.config, by, revision=stored["revision"], variations=[*case.variations, *added], note="Expanded"
        )
        service.call("PATCH", case_path(case_id), json=body)
    elif out and not dry_run:
        cases[case_id] = apply_edit(case, CaseEdit(variations=[*case.variations, *added]))
        replace_file(out, export(cases.values(), "csv" if out.suffix.lower() == ".csv" else "jsonl").content)
    if possible > limit:
        tell(f"The templates make {possible:,} wordings, of which {limit:,} were drawn. --limit takes more.")
    if service.as_json:
        print_json({"case_id": case_id, "added": added, "changed": bool(added) and not dry_run})
    else:
        print_lines(*added, f"{'Would add' if dry_run else 'Added'} {counted(len(added), 'variation')} to {case_id}.")
