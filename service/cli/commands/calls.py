"""Makes one call to the service from a command, and prints the reply."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from typer import echo

from canaryloop.phrases import printable
from canaryloop.service.cli.commands.flags import Config, Json, Url, given
from canaryloop.service.cli.console import tell
from canaryloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from canaryloop.service.cli.remote import Remote


@dataclass(frozen=True)
class Service:
    """The flags of every command that calls the service, and the calls that they lead to."""

    url: Url = None
    as_json: Json = False
    config: Config = None

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, url=self.url)

    def connect(self) -> "AbstractContextManager[Remote]":
        from canaryloop.service.cli.remote import reach_service

        return reach_service(self.settings, on_retry=tell)

    def call(self, method: str, path: str, **sent: Any) -> dict[str, Any]:
        with self.connect() as remote:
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
