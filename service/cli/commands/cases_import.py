"""`cases import`, which sends a file as it is, so that the service sees which columns it has."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from canaryloop.errors import ConflictError
from canaryloop.phrases import counted, printable
from canaryloop.service.cli.commands.author import By, with_author
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.console import tell


def import_cases(
    service: Service,
    file: Annotated[Path, Argument(metavar="FILE", help="JSON Lines, JSON, CSV or .xlsx.")],
    agent: Annotated[str | None, Option(metavar="NAME", help="The agent of the records that name none.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    new_ids: Annotated[
        bool, Option("--new-ids", help="Give a record another id if a different case already has its id.")
    ] = False,
    on_conflict: Annotated[
        Literal["stop", "keep", "overwrite"],
        Option(metavar="stop|keep|overwrite", help="Import nothing, keep the stored values, or take the file's."),
    ] = "stop",
    by: By = None,
    note: Annotated[str | None, Option("--note", metavar="TEXT", help="Why, for the cases' revisions.")] = None,
) -> None:
    """Add a file's cases, or change those with its ids. A bad record or a conflict is named, and nothing changes.

    Exits with 1 if a conflict stops the import, or would.
    """
    from canaryloop.formats.files import naming_file
    from canaryloop.review.cases.importing.requests import Imported
    from canaryloop.service.cli.terminal.case_imports import print_import

    query = with_author(service.config, by, note=note, agent=agent, new_ids=new_ids, on_conflict=on_conflict)
    with service.connect() as remote, naming_file(file):
        content = file.read_bytes()

        def send(*, dry_run: bool) -> dict[str, Any]:
            params = query | {"dry_run": dry_run, "file_name": printable(file.name)}
            # The service tells the format from the file itself, under any of the types that it accepts.
            return remote.call(
                "POST", "/v1/case-imports", params=params, content=content, headers={"Content-Type": "text/csv"}
            )

        try:
            reply = send(dry_run=dry_run)
        except ConflictError:
            # The refusal is one sentence, and a dry run gives the fields.
            if not (reply := send(dry_run=True))["blocked"]:
                raise
    imported = Imported.model_validate(reply)
    if service.as_json:
        print_json(reply)
    else:
        print_import(imported, with_additions=dry_run)
    if nameless := imported.without_agent:
        tell(f"No agent is named for {counted(nameless, 'case')}. A set asked for by --agent has only that agent's.")
    if imported.blocked:
        raise Exit(1)
