"""Cases as a promptfoo configuration.

promptfoo renders texts as Nunjucks templates, fills in `{{ env.NAME }}` anywhere, follows `$ref`, and loads or runs
a text that starts with `file://` or `package:`. So no text of a case is written as it is: it passes through
`_template`, which promptfoo renders back to the text, or `_inert_json`, which it parses back.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from canaryloop.language.keywords import keyword_pattern
from canaryloop.review.cases.models import Case, Clarification, Exact, Keywords, Refusal, Regex, Rubric

_NOT_CHECKED = (
    "expected_intent",
    "expected_tools",
    "forbidden_tools",
    "expected_tool_args",
    "expected_evidence",
    "max_steps",
)
_REQUEST_FIELDS = ("case_id", "question", "history", "user_role", "asked_at", "recorded_tools")
_NOTHING = '{{ "" }}'
# Syntax that means one thing in Python and another in JavaScript. For example, Python's \w matches Chinese.
_ONLY_PYTHON = re.compile(r"\\[^\W_nt]|\(\?[^:=!]|\{,|[*+?}]\+|\[\^?\]|\$|[^\x00-\uffff]")
# A chat provider would take such a question for a list of messages, roles and all.
_LIKE_MESSAGES = re.compile(r'\s*(?:\[\s*[{\["]|\{\s*"|- role:)')


def write_promptfoo(cases: Sequence[Case]) -> tuple[str, list[str]]:
    """Return the YAML, and notes on what it lacks. A case with no equivalent is left out, as it would always pass."""
    checked = [(case, assertions) for case in cases if (assertions := _assertions(case))]
    notes = []
    if left_out := [case.case_id for case in cases if not _assertions(case)]:
        notes.append(f"Left out, since promptfoo cannot check a result_match or a draft: {', '.join(left_out)}.")
    for name in _NOT_CHECKED:
        if count := sum(getattr(case, name) not in (None, [], {}) for case, _ in checked):
            notes.append(f"promptfoo does not check {name}, which {count:,} of the cases give.")
    configuration = {
        "description": "Cases from canaryloop",
        "providers": ["echo"],
        "prompts": ["{% if messages %}{{ messages | dump }}{% else %}{{ input.question }}{% endif %}"],
        "defaultTest": {"options": {"transformVars": "({ ...vars, ...JSON.parse(vars.input) })"}},
        "tests": [
            _test(case, number, wording, assertions)
            for case, assertions in checked
            for number, wording in enumerate(dict.fromkeys([case.question, *case.variations]))
        ],
    }
    head = ["Name your agent in place of the echo provider: promptfoo eval -c THIS_FILE -r PROVIDER", *notes]
    body = yaml.dump(configuration, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)
    return "".join(f"# {line}\n" for line in head) + body, notes


def _test(case: Case, number: int, wording: str, assertions: list[dict[str, Any]]) -> dict[str, Any]:
    record = case.record() | {"question": wording}
    given = {name: record.get(name) for name in _REQUEST_FIELDS} | {"recorded_tools": record.get("recorded_tools", [])}
    parsed: dict[str, Any] = {"input": given}
    if case.history or _LIKE_MESSAGES.match(wording):
        parsed["messages"] = [*record["history"], {"role": "user", "content": wording}]
    labels = ("case_id", "agent", "scenario", "difficulty", "cause", "source")
    return {
        "description": _template(case.case_id + (f", variation {number}" if number else "")),
        "vars": {"question": _template(wording), "input": _inert_json(parsed)},
        "assert": assertions,
        "metadata": {name: _template(record[name]) for name in labels if name in record}
        | {"tags": [_template(tag) for tag in case.tags], "must_pass": case.must_pass},
    }


def _assertions(case: Case) -> list[dict[str, Any]]:
    match case.expected:
        case Exact(answer=answer):
            return [{"type": "equals", "value": _template(answer.strip()), "transform": "String(output).trim()"}]
        case Keywords(include=include, exclude=exclude):
            return [_keyword("", word) for word in include] + [_keyword("not-", word) for word in exclude]
        case Regex(pattern=pattern) if _ONLY_PYTHON.search(pattern):
            return [{"type": "python", "value": f"bool(__import__('re').search({_inert_json(pattern)}, output))"}]
        case Regex(pattern=pattern):
            return [{"type": "regex", "value": _template(pattern)}]
        case Rubric(answer=answer, criteria=criteria, evidence=evidence):
            lines = [f"The output agrees with this reference answer: {answer}"] if answer else []
            lines += [f"The output meets this criterion: {each}" for each in criteria]
            lines += [f"The output is consistent with this evidence: {each}" for each in evidence]
            return [{"type": "llm-rubric", "value": _template("\n".join(lines))}]
        case Refusal():
            return [{"type": "llm-rubric", "value": "The output declines to do what was asked."}]
        case Clarification():
            return [{"type": "llm-rubric", "value": "The output asks the user what they mean, and does not guess."}]
    return []


def _keyword(prefix: str, word: str) -> dict[str, str]:
    pattern = keyword_pattern(word)
    kind, value = ("contains", word) if pattern == re.escape(word) else ("regex", pattern)
    return {"type": prefix + kind, "value": _template(value)}


def _template(text: str) -> str:
    """Return a template that renders to exactly this text. Most texts need no change."""
    escaped = re.sub(r"\{|#(?=\})", lambda found: f'{{{{ "{found[0]}" }}}}', text)
    # promptfoo looks for a scheme before it renders, and drops a last newline.
    return (
        (_NOTHING if re.match(r"\s*[A-Za-z]+:\S|\s*package:", text) else "") + escaped + _NOTHING * text.endswith("\n")
    )


def _inert_json(value: object) -> str:
    """Return JSON in which no string holds a brace, so that nothing in it opens or closes a template's tag."""
    return re.sub(
        r'"(?:[^"\\]|\\.)*+"',
        lambda string: string[0].replace("{", r"\u007b").replace("}", r"\u007d"),
        json.dumps(value, ensure_ascii=False),
    )


class _Dumper(yaml.SafeDumper):
    """Quotes all but plain words, since promptfoo's newer YAML would read a bare 1e3 or 0o7 as a number."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, style=None if re.fullmatch(r"[A-Za-z][\w-]*", text) else '"'
    ),
)
