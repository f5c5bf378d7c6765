"""The argument that names a case, and the flags that set its fields."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from canaryloop.errors import InputError
from canaryloop.formats.lists import read_words
from canaryloop.service.cli.commands.flags import Text, Texts, given, text_flag
from canaryloop.service.cli.console import tell

CaseId = Annotated[str, Argument(metavar="CASE", help="The case's id.")]
Question = Annotated[Text, text_flag("--question", "TEXT", "The case's question.")]


@dataclass(frozen=True)
class CaseFlags:
    """The flags that set a case's fields. A list replaces the one that the case had."""

    answer: Annotated[Text, text_flag("--answer", "TEXT", "Expect this answer, in substance: a rubric.")] = None
    criteria: Annotated[Texts, text_flag("--criterion", "TEXT", "What a rubric's judge checks. Repeatable.")] = None
    exact: Annotated[Text, text_flag("--exact", "TEXT", "Expect exactly this answer.")] = None
    include: Annotated[Texts, text_flag("--include", "WORD", "Expect this keyword. Repeatable.")] = None
    exclude: Annotated[Texts, text_flag("--exclude", "WORD", "Expect this keyword to be absent. Repeatable.")] = None
    regex: Annotated[Text, text_flag("--regex", "PATTERN", "Expect the answer to match this.")] = None
    sql: Annotated[Text, text_flag("--reference-sql", "SQL", "Expect the rows of this query.")] = None
    refusal: Annotated[bool, Option("--refusal", help="Expect the agent to decline.")] = False
    clarification: Annotated[bool, Option("--clarification", help="Expect the agent to ask back.")] = False
    variations: Annotated[Texts, text_flag("--variation", "TEXT", "Another wording of it. Repeatable.")] = None
    scenario: Annotated[Text, text_flag("--scenario", "NAME", "The case's scenario.")] = None
    difficulty: Annotated[Text, text_flag("--difficulty", "NAME", "The case's difficulty.")] = None
    tags: Annotated[Texts, text_flag("--tag", "TAG", "The case's tags. Repeatable.")] = None
    tools: Annotated[Texts, text_flag("--tool", "NAME", "A tool that the agent must call. Repeatable.")] = None
    forbidden_tools: Annotated[
        Texts, text_flag("--forbid-tool", "NAME", "A tool that the agent must not call. Repeatable.")
    ] = None
    fields: Annotated[
        Text, text_flag("--fields", "JSON", "Any fields of the case: a JSON object, @FILE, or - for standard input.")
    ] = None

    def edits(self, question: str | None, *, draft: bool) -> dict[str, Any]:
        """Return the fields that the flags set, apart from `--fields`."""
        edits = given(question=question, variations=self.variations, scenario=self.scenario, tags=self.tags)
        edits |= given(difficulty=self.difficulty, expected_tools=self.tools, forbidden_tools=self.forbidden_tools)
        for word in (*(self.include or ()), *(self.exclude or ())):
            if len(read_words(word)) > 1:
                tell(f"{word!r} is one keyword, which must appear whole. For several, give the flag once for each.")
        return edits | self._expectation(draft)

    def _expectation(self, draft: bool) -> dict[str, Any]:
        with_values = {
            "rubric": given(answer=self.answer, criteria=self.criteria),
            "exact": given(answer=self.exact),
            "keywords": given(include=self.include, exclude=self.exclude),
            "regex": given(pattern=self.regex),
            "result_match": given(reference_sql=self.sql),
        }
        chosen: list[dict[str, Any] | None] = [None] if draft else []
        chosen += [{"type": kind} | values for kind, values in with_values.items() if values]
        chosen += [{"type": kind} for kind in given(refusal=self.refusal, clarification=self.clarification)]
        if len(chosen) > 1:
            names = " and ".join(each["type"] if each else "none (--draft)" for each in chosen)
            raise InputError(f"A case has one expectation, and the flags ask for {names}.")
        return {"expected": chosen[0]} if chosen else {}


def case_path(case_id: str, leaf: str = "") -> str:
    if not case_id.strip(". "):
        raise InputError(f"No case can be called {case_id!r}.")
    return f"/v1/cases/{quote(case_id.strip(), safe='', errors='replace')}{leaf}"


def with_fields(flagged: dict[str, Any], fields: str | None) -> dict[str, Any]:
    """Return the fields that flags have set, with those from `--fields` added."""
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
