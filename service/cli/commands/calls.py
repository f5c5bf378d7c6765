"""Makes one call to the service from a command, and prints the reply."""

import json
from dataclasses import dataclass
from typing import Any

from typer import echo

from canaryloop.service.cli.commands.flags import Config, Json, Url, given
from canaryloop.service.cli.console import printable, tell


@dataclass(frozen=True)
class Service:
    """The flags of every command that calls the service, and the calls that they lead to."""

    url: Url = None
    as_json: Json = False
    config: Config = None

    def call(self, method: str, path: str, **sent: Any) -> dict[str, Any]:
        from canaryloop.service.cli.remote import reach_service
        from canaryloop.settings import load_settings

        with reach_service(load_settings(self.config, url=self.url), on_retry=tell) as remote:
            return remote.call(method, path, **sent)

    def get(self, path: str, **query: object) -> dict[str, Any]:
        return self.call("GET", path, params=given(**query))

    def post(self, path: str, **body: object) -> dict[str, Any]:
        return self.call("POST", path, json=given(**body))

    def print(self, reply: dict[str, Any], sentence: str) -> None:
        """Print the reply if --json was given, and otherwise the sentence."""
        if self.as_json:
            print_json(reply)
        else:
            print(printable(sentence))


def print_json(reply: dict[str, Any]) -> None:
    echo(json.dumps(reply, indent=2, ensure_ascii=False).encode())
