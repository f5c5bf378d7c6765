"""An import of cases in a terminal, field by field."""

from canaryloop.review.cases.importing.requests import Imported, shown_value
from canaryloop.service.cli.terminal.tables import print_lines


def print_import(imported: Imported, *, with_additions: bool) -> None:
    """Print the changes, the conflicts and a summary. Without `with_additions`, a blocked import shows no changes."""
    for change in imported.changes:
        if not with_additions and (change.action == "add" or imported.blocked):
            continue
        print_lines(f"{change.action.capitalize()} {change.case_id}. {change.reason}".strip())
        for each in change.fields:
            before = "" if change.action == "add" else f"{shown_value(each.before)} -> "
            print_lines(f"  {each.field}: {before}{shown_value(each.after)}")
        for each in change.not_applied:
            print_lines(f"  {each.field}: stays {shown_value(each.before)}, and the file has {shown_value(each.after)}")
    for conflict in imported.conflicts:
        print_lines(f"Conflict in {conflict.case_id}. {conflict.reason}")
        for each in conflict.fields:
            print_lines(
                f"  {each.field}: stored {shown_value(each.before)}, and the file has {shown_value(each.after)}"
            )
    print_lines(" ".join(imported.sentences()))
    if imported.blocked:
        if any(each.kind == "id_taken" for each in imported.conflicts):
            print_lines("If the file's cases are different ones, add --new-ids, and they get ids of their own.")
        print_lines("--on-conflict keep leaves the stored values, and --on-conflict overwrite takes the file's.")
