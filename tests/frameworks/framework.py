"""The recorded frameworks. Each is a folder of programs/, so adding one changes no other file but the manual's table.

The folder holds `framework.toml`, with the fields of `Framework`, and `program.py` or `program.mjs`. The program
runs once for each version, beside `script.py` or `script.mjs`, which give it the turns and the tools.
"""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.frameworks.conversations import TURNS

PROGRAMS = Path(__file__).with_name("programs")
# As the manual writes them. A program's variables get the real address and version in their place.
ADDRESS, VERSION = "http://127.0.0.1:8470", "v2.3"
OTLP_VARIABLES = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": ADDRESS,
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_RESOURCE_ATTRIBUTES": f"service.name=shop,service.version={VERSION}",
}


@dataclass(frozen=True)
class Framework:
    name: str
    title: str
    """The first cell of its row in docs/guides/frameworks.md."""
    packages: list[str]
    """With their versions, as uv or npm takes them."""
    variables: dict[str, str] = field(default_factory=dict)
    """The program's environment, beside OTLP_VARIABLES. Those that turn its telemetry off belong here."""
    cannot_send: dict[str, list[str]] = field(default_factory=dict)
    """By the manual's words for it, the fields that a turn lacks.

    A field is an event's, such as `user_id`, or a tool call's, such as `tools.error`. With `failed.` before it,
    only the turn whose model fails lacks it.
    """
    votes: bool = False
    """Whether the program sends each turn's `reaction`."""
    delegation: dict | None = None
    """The tool call by which the model passes the first turn to a second agent, if the program has one."""

    @property
    def turns(self):
        first, *others = TURNS
        return [replace(first, tools=(self.delegation,)), *others] if self.delegation else TURNS

    @property
    def program(self):
        (found,) = (PROGRAMS / self.name).glob("program.*")
        return found

    @property
    def recording(self):
        return PROGRAMS / self.name / "recording.jsonl.gz"


FRAMEWORKS = {
    file.parent.name: Framework(file.parent.name, **tomllib.loads(file.read_text(encoding="utf-8")))
    for file in sorted(PROGRAMS.glob("*/framework.toml"))
}
