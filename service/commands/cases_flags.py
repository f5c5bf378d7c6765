"""What the `cases` commands share."""

import getpass
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from canaryloop.errors import InputError
from canaryloop.service.commands.flags import Config, given

CaseId = Annotated[str, Argument(metavar="CASE", help="The case's id.")]
Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="Only this agent.")]
By = Annotated[
    str | None,
    Option("--by", metavar="NAME", help="Who makes the change. Default: your token's name, else your login name."),
]


def case_path(case_id: str, leaf: str = "") -> str:
    if not case_id.strip(". "):
        raise InputError(f"No case can be called {case_id!r}.")
    return f"/v1/cases/{quote(case_id.strip(), safe='', errors='replace')}{leaf}"


def signed(config: Config, by: str | None, **others: object) -> dict[str, Any]:
    """With a token, the service knows the name."""
    from canaryloop.settings import load_settings

    if load_settings(config).token:
        return given(by=by, **others)
    return given(by=by or login_name(), **others)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InputError("This account has no login name. Say who you are with --by.") from None
