"""The flags that set a case's fields, in a review or on the case itself."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from canaryloop.errors import InputError
from canaryloop.service.cli.commands.flags import given


def _text(flag: str, metavar: str, help_text: str) -> Any:
    return Option(flag, metavar=metavar, help=help_text)


Answer = Annotated[str | None, _text("--answer", "TEXT", "Expect this answer, in substance: a rubric.")]
Criteria = Annotated[list[str] | None, _text("--criterion", "TEXT", "What a rubric's judge checks. Repeatable.")]
Exact = Annotated[str | None, _text("--exact", "TEXT", "Expect exactly this answer.")]
Include = Annotated[list[str] | None, _text("--include", "WORD", "Expect this keyword. Repeatable.")]
Exclude = Annotated[list[str] | None, _text("--exclude", "WORD", "Expect this keyword to be absent. Repeatable.")]
Regex = Annotated[str | None, _text("--regex", "PATTERN", "Expect the answer to match this.")]
Sql = Annotated[str | None, _text("--reference-sql", "SQL", "Expect the rows of this query.")]
Refusal = Annotated[bool, Option("--refusal", help="Expect the agent to decline.")]
Clarification = Annotated[bool, Option("--clarification", help="Expect the agent to ask back.")]
Draft = Annotated[bool, Option("--draft", help="Expect nothing yet, whatever was prefilled.")]
Question = Annotated[str | None, _text("--question", "TEXT", "The case's question.")]
Variations = Annotated[list[str] | None, _text("--variation", "TEXT", "Another wording of it. Repeatable.")]
Scenario = Annotated[str | None, _text("--scenario", "NAME", "The case's scenario.")]
Difficulty = Annotated[str | None, _text("--difficulty", "NAME", "The case's difficulty.")]
Tags = Annotated[list[str] | None, _text("--tag", "TAG", "In place of the prefilled tags. Repeatable.")]
Tools = Annotated[list[str] | None, _text("--tool", "NAME", "In place of the prefilled expected tools. Repeatable.")]
Fields = Annotated[
    str | None, _text("--fields", "JSON", "Any fields of the case: a JSON object, @FILE, or - for standard input.")
]


def expectation_of(*, draft: bool, **kinds: dict[str, Any] | bool) -> dict[str, Any]:
    """`expected` as a field, or nothing if no flag was given. Each kind comes with its flags' values."""
    chosen: list[dict[str, Any] | None] = [None] if draft else []
    for kind, values in kinds.items():
        fields = given(**values) if isinstance(values, dict) else {}
        if fields or values is True:
            chosen.append({"type": kind} | fields)
    if len(chosen) > 1:
        names = " and ".join(each["type"] if each else "none (--draft)" for each in chosen)
        raise InputError(f"A case has one expectation, and the flags ask for {names}.")
    return {"expected": chosen[0]} if chosen else {}


def with_fields(flagged: dict[str, Any], fields: str | None) -> dict[str, Any]:
    """What flags have set, and what `--fields` adds."""
    if fields is None:
        return flagged
    try:
        if fields.startswith("@"):
            added = json.loads(Path(fields[1:]).read_bytes())
        else:
            added = json.loads(sys.stdin.buffer.read() if fields == "-" else fields)
        json.dumps(added, allow_nan=False)
    except OSError as error:
        raise InputError(f"Cannot read {fields[1:]}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"--fields is not JSON: {error}. For a file, write @FILE.") from None
    if not isinstance(added, dict):
        raise InputError('--fields must be a JSON object, such as {"must_pass": true}.')
    if twice := sorted(added.keys() & flagged.keys()):
        raise InputError(f"{twice[0]!r} is given both by the command and in --fields. Leave one out.")
    return flagged | added
