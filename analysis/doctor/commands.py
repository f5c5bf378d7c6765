"""The commands and the settings that fixes print, written so that they work as printed."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from canaryloop.analysis.doctor.models import Diagnosis, Fix
from canaryloop.events import as_text
from canaryloop.settings import Settings

_PROGRAM = "canaryloop"
_OF_REPLAY = (
    *("kafka_topic", "kafka_group", "kafka_event_bytes", "kafka_tls", "kafka_ca_file", "kafka_cert_file"),
    *("kafka_key_file", "kafka_sasl_mechanism", "kafka_username", "stored_text", "redaction_patterns"),
)
_SECRETS_OF_REPLAY = ("kafka_password", "redaction_key")


def with_rebuild(advice: str, settings: Settings, snippet: str = "") -> Fix:
    """Return a fix that ends in a rebuild. The service does it, since it holds the data and has the settings."""
    token = " The rebuild needs an admin's token for all agents in CANARYLOOP_TOKEN." if settings.checks_callers else ""
    command = shlex.join([_PROGRAM, "rebuild", "--url", settings.url])
    return Fix(text=advice + token, snippet=snippet, commands=[command])


def with_dead_letters(advice: str, settings: Settings) -> Fix:
    """Return a fix that lists the dead letters and sends them again."""
    text = f"{advice} The dead letters have each reason, and can be replayed once that is mended."
    if not settings.kafka_servers:
        return Fix(text=f"{text} This front end does not know the brokers: see docs/operating/kafka.md.", route="kafka")
    # The command reaches Kafka and redacts by itself, so it needs the service's settings for both.
    given = settings.model_dump(mode="json", exclude_defaults=True)
    variables = [
        f"CANARYLOOP_{name.upper()}={shlex.quote(as_text(given[name]))}" for name in _OF_REPLAY if name in given
    ]
    if secrets := [f"CANARYLOOP_{name.upper()}" for name in _SECRETS_OF_REPLAY if getattr(settings, name)]:
        text += f" Unless your settings file has them, give the commands the service's {' and '.join(secrets)}."
    commands = [
        " ".join([*variables, shlex.join([_PROGRAM, "dead-letters", action, "--kafka", settings.kafka_servers])])
        for action in ("list", "replay")
    ]
    return Fix(text=text, commands=commands, route="kafka")


def addressed(diagnosis: Diagnosis, url: str, config: Path | None = None) -> Diagnosis:
    """Return the diagnosis with the reader's `--url` and `--config` added to its commands."""
    diagnosis = diagnosis.model_copy(deep=True)
    for finding in diagnosis.findings:
        finding.fix.commands = [_addressed(each, url, config) for each in finding.fix.commands]
    return diagnosis


def _addressed(command: str, url: str, config: Path | None) -> str:
    words = shlex.split(command)
    if words[0] == _PROGRAM and "--url" in words:
        words[words.index("--url") + 1] = url
        command = shlex.join(words)
    return f"{command} --config {shlex.quote(str(config))}" if config and _PROGRAM in words else command


def export_line(setting: str, table: Mapping[str, object]) -> str:
    """Return the shell's line that sets a table. A variable replaces the file's table, so it must be the whole."""
    return f"export CANARYLOOP_{setting.upper()}={shlex.quote(json.dumps(table))}"


def toml_text(text: str) -> str:
    """Return a text in TOML's quotes. JSON's escapes of ASCII are TOML's too, but its surrogate pairs are not."""
    escaped = (json.dumps(c, ensure_ascii=False)[1:-1] if c.isprintable() else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(escaped)}"'
