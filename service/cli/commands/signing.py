"""The name under which a command's change is recorded."""

import getpass
from typing import Annotated, Any

from typer import Option

from canaryloop.errors import InputError
from canaryloop.service.cli.commands.flags import Config, given

By = Annotated[
    str | None,
    Option("--by", metavar="NAME", help="Who makes the change. Default: your token's name, else your login name."),
]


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
