import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from canaryloop.errors import InputError
from canaryloop.phrases import counted, printable
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.author import By, with_author
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.case_fields import CaseFlags, CaseId, Question, case_path, with_fields
from canaryloop.service.cli.commands.cases_import import import_cases
from canaryloop.service.cli.commands.cases_maintenance import check, clear_tools, expand
from canaryloop.service.cli.commands.flags import Agent, Scenario, given
from canaryloop.service.cli.console import tell

cases = App(help="Keep the service's set of regression cases.")

Status = Annotated[str, Option(metavar="STATUS", help="active, draft, retired, several with commas, or all.")]
AsOf = Annotated[str | None, Option("--as-of", metavar="TIME", help="As it stood then; UTC if it has no offset.")]
Note = Annotated[str | None, Option("--note", metavar="TEXT", help="Why, for the case's revisions.")]


@dataclass(frozen=True)
class _Filters:
    agent: Agent = None
    scenario: Scenario = None
    difficulty: Annotated[str | None, Option("--difficulty", metavar="NAME", help="Only this difficulty.")] = None
    tag: Annotated[str | None, Option("--tag", metavar="TAG", help="Only cases with this tag.")] = None
    as_of: AsOf = None


@cases.command("list")
def list_cases(filters: _Filters, service: Service, status: Status = "all") -> None:
    """List the cases, drafts and retired ones too."""
    reply = service.get("/v1/case-list", status=status, **vars(filters))
    if service.as_json:
        return print_json(reply)
    from canaryloop.service.cli.terminal.cases import print_list

    return print_list(reply["cases"])


@cases.command()
def show(service: Service, case_id: CaseId, as_of: AsOf = None) -> None:
    """Show a case and its revisions."""
    reply = service.get(case_path(case_id), as_of=as_of)
    if service.as_json:
        return print_json(reply)
    from canaryloop.review.cases.requests import CaseDetail
    from canaryloop.service.cli.terminal.cases import print_case

    return print_case(CaseDetail.model_validate(reply))


@cases.command()
def add(
    flags: CaseFlags,
    service: Service,
    question: Annotated[str, Option(metavar="TEXT", help="What the user asks.")],
    agent: Annotated[str | None, Option(metavar="NAME", help="The agent that it tests.")] = None,
    case_id: Annotated[str | None, Option("--id", metavar="CASE", help="Default: made from the question.")] = None,
    by: By = None,
    note: Note = None,
) -> None:
    """Add a case. With no expectation it is a draft."""
    body = with_author(service.config, by, note=note, agent=agent, case_id=case_id) | flags.edits(question, draft=False)
    _report(service.call("POST", "/v1/cases", json=with_fields(body, flags.fields)), "Added", service)


@cases.command()
def edit(
    flags: CaseFlags,
    service: Service,
    case_id: CaseId,
    revision: Annotated[
        int, Option(metavar="N", help="The revision that you saw. If it has moved on, nothing is saved.")
    ],
    question: Question = None,
    draft: Annotated[bool, Option("--draft", help="Take its expectation away.")] = False,
    by: By = None,
    note: Note = None,
) -> None:
    """Change the fields that are given. A list, or an expectation, takes the place of the old one."""
    body = with_author(service.config, by, note=note, revision=revision) | flags.edits(question, draft=draft)
    _report(service.call("PATCH", case_path(case_id), json=with_fields(body, flags.fields)), "Edited", service)


@cases.command()
def revert(
    service: Service,
    case_id: CaseId,
    to: Annotated[int, Option(metavar="N", help="The revision to return to.")],
    revision: Annotated[int | None, Option(metavar="N", help="Only if it is still at this revision.")] = None,
    by: By = None,
    note: Note = None,
) -> None:
    """Return a case to an earlier revision. The revisions in between stay in its history."""
    body = with_author(service.config, by, note=note, to=to, revision=revision)
    _report(service.call("POST", case_path(case_id, "/revert"), json=body), "Reverted", service)


@cases.command()
def retire(
    service: Service,
    case_id: CaseId,
    reason: Annotated[str, Option(metavar="TEXT", help="Why it no longer holds.")],
    revision: Annotated[int | None, Option(metavar="N", help="Only if it is still at this revision.")] = None,
    by: By = None,
) -> None:
    """Take a case out of the set. It keeps its revisions."""
    body = with_author(service.config, by, reason=reason, revision=revision)
    _report(service.call("POST", case_path(case_id, "/retire"), json=body), "Retired", service)


@cases.command()
def restore(service: Service, case_id: CaseId, by: By = None, note: Note = None) -> None:
    """Bring a retired case back."""
    body = with_author(service.config, by, note=note)
    _report(service.call("POST", case_path(case_id, "/restore"), json=body), "Restored", service)


cases.command("import")(import_cases)


@cases.command("export")
def export_cases(
    filters: _Filters,
    service: Service,
    form: Annotated[str, Option("--format", metavar="FORMAT", help="jsonl, csv or promptfoo.")] = "jsonl",
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    status: Status = "active",
) -> None:
    """Write the case set as JSON Lines, CSV or a promptfoo configuration."""
    from canaryloop.review.cases.exports import FORMATS, export, replace_file
    from canaryloop.service.cli.commands.cases_source import fetch_records

    if not (known := next((each for each in FORMATS if each == form.lower()), None)):
        raise InputError(f"There is no format {form!r}. Choose one of {', '.join(FORMATS)}.")
    if service.as_json and out is None:
        raise InputError("--json reports on a file that was written, so it needs --out.")
    chosen = fetch_records(service, given(status=status, **vars(filters)))
    file = export(chosen, known)
    tell(*(file.notes if chosen else ["No case matches."]))
    if out is not None:
        _report_file(out, len(chosen), replace_file(out, file.content), service)
    elif sys.stdout.isatty():
        print(*map(printable, file.content.decode("utf-8-sig").splitlines()), sep="\n")
    else:
        sys.stdout.buffer.write(file.content)


@cases.command()
def pull(
    service: Service,
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write.")] = Path("cases.jsonl"),
    agent: Agent = None,
    as_of: AsOf = None,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Write the file even if there are no cases.")] = False,
) -> None:
    """Write the active cases as sorted JSON Lines, for a git repository. A failure leaves the file as it was."""
    from canaryloop.review.cases.exports import export, replace_file
    from canaryloop.service.cli.commands.cases_source import fetch_records

    chosen = fetch_records(service, given(agent=agent, status="active", as_of=as_of))
    if not chosen and not allow_empty:
        whose = f" of the agent {agent!r}" if agent else ""
        raise InputError(f"There are no active cases{whose}, so {file} was not written. If so, add --allow-empty.")
    _report_file(file, len(chosen), replace_file(file, export(chosen, "jsonl").content), service)


@cases.command()
def coverage(
    service: Service,
    agent: Agent = None,
    days: Annotated[int | None, Option(metavar="N", help="How many days of traffic. Default: 28.")] = None,
    minimum: Annotated[int | None, Option(metavar="N", help="A stratum with fewer cases is thin. Default: 5.")] = None,
) -> None:
    """Compare the cases with recent traffic by scenario and difficulty, and name the groups with too few cases."""
    reply = service.get("/v1/case-coverage", agent=agent, days=days, minimum=minimum)
    if service.as_json:
        return print_json(reply)
    from canaryloop.review.cases.coverage import Coverage
    from canaryloop.service.cli.terminal.cases import print_coverage

    return print_coverage(Coverage.model_validate(reply))


cases.command()(check)
cases.command("clear-tools")(clear_tools)
cases.command()(expand)


def _report(reply: dict[str, Any], verb: str, service: Service) -> None:
    standing = f"{reply['case']['case_id']}, {reply['status']} at revision {reply['revision']}"
    service.print(reply, f"{verb} {standing}." if reply["changed"] else f"Nothing changed: {standing}.")
    if warning := reply.get("warning"):
        tell(warning)


def _report_file(path: Path, count: int, changed: bool, service: Service) -> None:
    sentence = f"{'Wrote' if changed else 'Unchanged:'} {path}, with {counted(count, 'case')}."
    service.print({"file": str(path), "cases": count, "changed": changed}, sentence)
