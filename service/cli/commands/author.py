"""Finds the name under which a command's change is recorded."""

import getpass
from typing import Annotated, Any

from typer import Option

from canaryloop.errors import InputError
from canaryloop.service.cli.commands.flags import Config, given
from canaryloop.settings import load_settings

By = Annotated[
    str | None,
    Option("--by", metavar="NAME", help="Who makes the change. Default: your token's name, else your login name."),
]


def with_author(config: Config, by: str | None, **others: object) -> dict[str, Any]:
    """Return the parameters with `by`. That defaults to the login name, unless a token names the caller."""
    if load_settings(config).token:
        return given(by=by, **others)
    return given(by=by or login_name(), **others)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InputError("This account has no login name. Say who you are with --by.") from None
