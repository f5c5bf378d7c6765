import json
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from canaryloop.errors import InputError
from canaryloop.phrases import counted
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.flags import Config, Json, Kafka
from canaryloop.service.cli.console import tell
from canaryloop.settings import load_settings

if TYPE_CHECKING:
    from canaryloop.streams.kafka.dead_letters import DeadLetters, Letter

dead_letters = App(help="List and replay what the workers could not use. Needs Kafka alone.")

Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="The letters' ids, as `list` gives them.")]

_LONGEST_PREVIEW = 40


@dead_letters.command("list")
def list_letters(kafka: Kafka = None, as_json: Json = False, config: Config = None) -> None:
    """List the open letters, oldest first. An id is the partition, the offset and the event's index."""
    with _open(kafka, config) as box:
        letters = box.open()
    if as_json:
        print(json.dumps({"letters": [_describe(letter) for letter in letters]}))
    elif letters:
        _print_letters(letters)
    else:
        print("There are no dead letters.")


@dead_letters.command()
def show(
    letter_id: Annotated[str, Argument(metavar="ID", help="The letter's id.")],
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Print a letter's content, byte for byte unless to a terminal. Mend it in a file, and `import` that."""
    from canaryloop.service.cli.terminal.tables import print_lines

    with _open(kafka, config) as box:
        value = box.value(box.open([letter_id])[0])
    if sys.stdout.isatty():
        print_lines(*value.decode(errors="backslashreplace").split("\n"))
    else:
        sys.stdout.buffer.write(value)


@dead_letters.command()
def replay(ids: Ids = None, kafka: Kafka = None, as_json: Json = False, config: Config = None) -> None:
    """Check letters again, all by default, and send on those that now pass. Exit code 1 if any is still refused."""
    with _open(kafka, config) as box:
        result = box.replay(box.open(ids or ()))
    if as_json:
        sent, refused = [letter.label.id for letter in result.sent], list(map(_describe, result.refused))
        print(json.dumps({"replayed": sent, "refused": refused}))
    else:
        tell(*(f"{letter.label.id}: {letter.label.reason}" for letter in result.refused))
        print(f"Replayed {counted(len(result.sent), 'letter')}. Still refused: {len(result.refused):,}.")
    if result.refused:
        raise Exit(1)


@dead_letters.command()
def clear(
    ids: Ids = None,
    everything: Annotated[bool, Option("--all", help="Every letter.")] = False,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Take letters off the list without storing them."""
    if bool(ids) == everything:
        raise InputError("Name the letters to clear, or give --all.")
    with _open(kafka, config) as box:
        letters = box.open(ids or ())
        box.clear(letters)
    print(f"Cleared {counted(len(letters), 'letter')}.")


def _open(kafka: str | None, config: Path | None) -> "closing[DeadLetters]":
    from canaryloop.streams.kafka.dead_letters import DeadLetters

    settings = load_settings(config, kafka_servers=kafka)
    if not settings.kafka_servers:
        raise InputError("Dead letters are kept in Kafka: give --kafka, or set kafka_servers.")
    return closing(DeadLetters(settings))


def _describe(letter: "Letter") -> dict[str, Any]:
    label = letter.label
    return {"id": label.id, "time": letter.time.isoformat(), **label.model_dump(), "preview": letter.preview}


def _print_letters(letters: Sequence["Letter"]) -> None:
    from canaryloop.service.cli.terminal.tables import format_time, print_table

    rows = [
        (each.label.id, format_time(each.time), each.label.code, each.label.reason, each.preview[:_LONGEST_PREVIEW])
        for each in letters
    ]
    print_table(("Id", "Time (UTC)", "Code", "Reason", "Begins with"), rows)
