"""One call to the service from a command, and its reply on standard output."""

import json
from typing import Any

from typer import echo

from canaryloop.service.cli.commands.flags import Config
from canaryloop.service.cli.console import printable, tell


def call_service(config: Config, url: str | None, method: str, path: str, **sent: Any) -> dict[str, Any]:
    from canaryloop.service.cli.remote import reach_service
    from canaryloop.settings import load_settings

    with reach_service(load_settings(config, url=url), on_retry=tell) as remote:
        return remote.call(method, path, **sent)


def print_reply(reply: dict[str, Any], as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(reply)
    else:
        print(printable(sentence))


def print_json(reply: dict[str, Any]) -> None:
    echo(json.dumps(reply, indent=2, ensure_ascii=False).encode())
