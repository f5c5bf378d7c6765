"""Names a case as an argument of a command, and in a route's path."""

from typing import Annotated
from urllib.parse import quote

from typer import Argument

from canaryloop.errors import InputError

CaseId = Annotated[str, Argument(metavar="CASE", help="The case's id.")]


def case_path(case_id: str, leaf: str = "") -> str:
    if not case_id.strip(". "):
        raise InputError(f"No case can be called {case_id!r}.")
    return f"/v1/cases/{quote(case_id.strip(), safe='', errors='replace')}{leaf}"
