import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from canaryloop.errors import InputError
from canaryloop.plurals import counted
from canaryloop.service.cli.commands import case_fields as field
from canaryloop.service.cli.commands.calls import call_service, print_json, print_reply
from canaryloop.service.cli.commands.cases_flags import CaseId, case_path
from canaryloop.service.cli.commands.cases_upkeep import check, expand
from canaryloop.service.cli.commands.flags import Agent, Config, Json, Scenario, Url, given
from canaryloop.service.cli.commands.signing import By, signed
from canaryloop.service.cli.console import printable, tell

cases = Typer(no_args_is_help=True, rich_markup_mode=None, help="Keep the service's set of regression cases.")

Status = Annotated[str, Option(metavar="STATUS", help="active, draft, retired, several with commas, or all.")]
Difficulty = Annotated[str | None, Option("--difficulty", metavar="NAME", help="Only this difficulty.")]
Tag = Annotated[str | None, Option("--tag", metavar="TAG", help="Only cases with this tag.")]
AsOf = Annotated[str | None, Option("--as-of", metavar="TIME", help="As it stood then; UTC if it has no offset.")]
Note = Annotated[str | None, Option("--note", metavar="TEXT", help="Why, for the case's revisions.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="TAG", help="The case's tags. Repeatable.")]
Tools = Annotated[list[str] | None, Option("--tool", metavar="NAME", help="The tools that it expects. Repeatable.")]


@cases.command("list")
def list_cases(
    agent: Agent = None,
    status: Status = "all",
    scenario: Scenario = None,
    difficulty: Difficulty = None,
    tag: Tag = None,
    as_of: AsOf = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the cases, drafts and retired ones too."""
    query = given(agent=agent, status=status, scenario=scenario, difficulty=difficulty, tag=tag, as_of=as_of)
    reply = call_service(config, url, "GET", "/v1/case-list", params=query)
    if as_json:
        return print_json(reply)
    from canaryloop.service.cli.terminal.cases import print_list

    return print_list(reply["cases"])


@cases.command()
def show(case_id: CaseId, as_of: AsOf = None, url: Url = None, as_json: Json = False, config: Config = None) -> None:
    """Show a case and its revisions."""
    reply = call_service(config, url, "GET", case_path(case_id), params=given(as_of=as_of))
    if as_json:
        return print_json(reply)
    from canaryloop.review.cases.requests import CaseDetail
    from canaryloop.service.cli.terminal.cases import print_case

    return print_case(CaseDetail.model_validate(reply))


@dataclass(frozen=True)
class _CaseFlags:
    """The flags that `add` and `edit` share."""

    answer: field.Answer = None
    criteria: field.Criteria = None
    exact: field.Exact = None
    include: field.Include = None
    exclude: field.Exclude = None
    regex: field.Regex = None
    sql: field.Sql = None
    refusal: field.Refusal = False
    clarification: field.Clarification = False
    variations: field.Variations = None
    scenario: field.Scenario = None
    difficulty: field.Difficulty = None
    tags: Tags = None
    tools: Tools = None
    fields: field.Fields = None
    by: By = None
    note: Note = None
    url: Url = None
    as_json: Json = False
    config: Config = None

    def body(self, *, draft: bool = False, **others: object) -> dict[str, Any]:
        expected = field.expectation_of(
            draft=draft,
            rubric={"answer": self.answer, "criteria": self.criteria},
            exact={"answer": self.exact},
            keywords={"include": self.include, "exclude": self.exclude},
            regex={"pattern": self.regex},
            result_match={"reference_sql": self.sql},
            refusal=self.refusal,
            clarification=self.clarification,
        )
        plain = {name: getattr(self, name) for name in ("variations", "scenario", "difficulty", "tags", "note")}
        return field.with_fields(
            signed(self.config, self.by, expected_tools=self.tools, **plain, **others) | expected, self.fields
        )


def _with_case_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads flags from a signature, so the shared ones are put there in place of the first parameter."""
    _, *own = signature(command).parameters.values()
    shared = signature(_CaseFlags).parameters

    @wraps(command)
    def run(**values: Any) -> None:
        command(_CaseFlags(**{name: values.pop(name) for name in shared}), **values)

    vars(run)["__signature__"] = Signature([*own, *shared.values()])
    return run


@cases.command()
@_with_case_flags
def add(
    flags: _CaseFlags,
    question: Annotated[str, Option(metavar="TEXT", help="What the user asks.")],
    agent: Annotated[str | None, Option(metavar="NAME", help="The agent that it tests.")] = None,
    case_id: Annotated[str | None, Option("--id", metavar="CASE", help="Default: made from the question.")] = None,
) -> None:
    """Add a case. With no expectation it is a draft."""
    body = flags.body(question=question, agent=agent, case_id=case_id)
    _report(call_service(flags.config, flags.url, "POST", "/v1/cases", json=body), "Added", flags.as_json)


@cases.command()
@_with_case_flags
def edit(
    flags: _CaseFlags,
    case_id: CaseId,
    revision: Annotated[
        int, Option(metavar="N", help="The revision that you saw. If it has moved on, nothing is saved.")
    ],
    question: field.Question = None,
    draft: Annotated[bool, Option("--draft", help="Take its expectation away.")] = False,
) -> None:
    """Change the fields that are given. A list, or an expectation, takes the place of the old one."""
    body = flags.body(question=question, draft=draft, revision=revision)
    _report(call_service(flags.config, flags.url, "PATCH", case_path(case_id), json=body), "Edited", flags.as_json)


@cases.command()
def retire(
    case_id: CaseId,
    reason: Annotated[str, Option(metavar="TEXT", help="Why it no longer holds.")],
    revision: Annotated[int | None, Option(metavar="N", help="Only if it is still at this revision.")] = None,
    by: By = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Take a case out of the set. It keeps its revisions."""
    body = signed(config, by, reason=reason, revision=revision)
    _report(call_service(config, url, "POST", case_path(case_id, "/retire"), json=body), "Retired", as_json)


@cases.command()
def restore(
    case_id: CaseId, by: By = None, note: Note = None, url: Url = None, as_json: Json = False, config: Config = None
) -> None:
    """Bring a retired case back."""
    _report(
        call_service(config, url, "POST", case_path(case_id, "/restore"), json=signed(config, by, note=note)),
        "Restored",
        as_json,
    )


@cases.command("import")
def import_cases(
    file: Annotated[Path, Argument(metavar="FILE", help="JSON Lines, JSON, CSV or .xlsx.")],
    agent: Annotated[str | None, Option(metavar="NAME", help="The agent of the records that name none.")] = None,
    by: By = None,
    note: Note = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Add a file's cases, or change those with its ids. A bad record is named, and then nothing changes."""
    from canaryloop.review.cases.files import read_case_file
    from canaryloop.review.cases.requests import Imported

    notes: list[str] = []
    records = [case.record() for case in read_case_file(file, agent, notes.append)]
    reply = call_service(config, url, "POST", "/v1/case-imports", json=records, params=signed(config, by, note=note))
    reply["notes"] = notes
    print_reply(reply, as_json, " ".join(Imported.model_validate(reply).sentences()))
    if nameless := sum("agent" not in record for record in records):
        tell(f"No agent is named for {counted(nameless, 'case')}. A set asked for by --agent has only that agent's.")


@cases.command("export")
def export_cases(
    form: Annotated[str, Option("--format", metavar="FORMAT", help="jsonl, csv or promptfoo.")] = "jsonl",
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
    agent: Agent = None,
    status: Status = "active",
    scenario: Scenario = None,
    difficulty: Difficulty = None,
    tag: Tag = None,
    as_of: AsOf = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write the case set as JSON Lines, CSV or a promptfoo configuration."""
    from canaryloop.review.cases.exports import FORMATS, export, replace_file
    from canaryloop.service.cli.commands.cases_source import fetch_cases

    if not (known := next((each for each in FORMATS if each == form.lower()), None)):
        raise InputError(f"There is no format {form!r}. Choose one of {', '.join(FORMATS)}.")
    if as_json and out is None:
        raise InputError("--json reports on a file that was written, so it needs --out.")
    query = given(agent=agent, status=status, scenario=scenario, difficulty=difficulty, tag=tag, as_of=as_of)
    chosen = fetch_cases(config, url, query)
    file = export(chosen, known)
    tell(*(file.notes if chosen else ["No case matches."]))
    if out is not None:
        _report_file(out, len(chosen), replace_file(out, file.content), as_json)
    elif sys.stdout.isatty():
        print(*map(printable, file.content.decode("utf-8-sig").splitlines()), sep="\n")
    else:
        sys.stdout.buffer.write(file.content)


@cases.command()
def pull(
    file: Annotated[Path, Argument(metavar="FILE", help="Where to write.")] = Path("cases.jsonl"),
    agent: Agent = None,
    as_of: AsOf = None,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Write the file even if there are no cases.")] = False,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write the active cases as sorted JSON Lines, for a git repository. A failure leaves the file as it was."""
    from canaryloop.review.cases.exports import export, replace_file
    from canaryloop.service.cli.commands.cases_source import fetch_cases

    chosen = fetch_cases(config, url, given(agent=agent, status="active", as_of=as_of))
    if not chosen and not allow_empty:
        whose = f" of the agent {agent!r}" if agent else ""
        raise InputError(f"There are no active cases{whose}, so {file} was not written. If so, add --allow-empty.")
    _report_file(file, len(chosen), replace_file(file, export(chosen, "jsonl").content), as_json)


@cases.command()
def coverage(
    agent: Agent = None,
    days: Annotated[int | None, Option(metavar="N", help="How many days of traffic. Default: 28.")] = None,
    minimum: Annotated[int | None, Option(metavar="N", help="A stratum with fewer cases is thin. Default: 5.")] = None,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Set the cases beside the recent traffic, by scenario and difficulty, and name the thin strata."""
    reply = call_service(config, url, "GET", "/v1/case-coverage", params=given(agent=agent, days=days, minimum=minimum))
    if as_json:
        return print_json(reply)
    from canaryloop.review.cases.coverage import Coverage
    from canaryloop.service.cli.terminal.cases import print_coverage

    return print_coverage(Coverage.model_validate(reply))


cases.command()(check)
cases.command()(expand)


def _report(reply: dict[str, Any], verb: str, as_json: bool) -> None:
    standing = f"{reply['case']['case_id']}, {reply['status']} at revision {reply['revision']}"
    print_reply(reply, as_json, f"{verb} {standing}." if reply["changed"] else f"Nothing changed: {standing}.")


def _report_file(path: Path, count: int, changed: bool, as_json: bool) -> None:
    sentence = f"{'Wrote' if changed else 'Unchanged:'} {path}, with {counted(count, 'case')}."
    print_reply({"file": str(path), "cases": count, "changed": changed}, as_json, sentence)
