"""Renders a comparison as a comment on a pull request. Users' text is always shown as code."""

from collections.abc import Iterator

from canaryloop.regression.diff import outline
from canaryloop.regression.diff.models import Diff
from canaryloop.regression.diff.texts import excerpt
from canaryloop.review.code_spans import escape_pipes, fence_for

# GitHub takes 65,536 characters. Counting bytes is safe however it counts, and the rest is for the sender's own words.
MAX_BYTES = 60_000
# Tried in order until the comment fits: the blocking cases of a list, the length of a detail, and other cases or rows.
_DETAIL_LEVELS = [
    (1000, 500, 1000),
    (1000, 500, 20),
    (1000, 200, 20),
    (100, 200, 20),
    (30, 200, 20),
    (10, 120, 10),
    (3, 120, 3),
    (0, 0, 0),
]


def as_markdown(diff: Diff) -> str:
    """Render a comparison within `MAX_BYTES`. Every list keeps its count, and says how much is left out."""
    for level in _DETAIL_LEVELS:
        text = "\n\n".join(_blocks(diff, *level)) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _blocks(diff: Diff, blocking: int, longest: int, others: int) -> Iterator[str]:
    yield f"## Regression: {diff.verdict}"
    yield "\n".join(f"- **{reason}**" for reason in diff.reasons)
    if diff.warnings:
        yield _fenced([f"Warning: {excerpt(warning, 400)}" for warning in diff.warnings])
    yield _table(outline.runs_table(diff), 2)
    yield " ".join(outline.paired_sentences(diff))
    for change, title, cases in outline.sections(diff):
        shown = [case for case in cases if case.blocks][:blocking]
        shown += [case for case in cases if not case.blocks][:others]
        lines = [
            line
            for case in shown
            for line in outline.case_lines(case, longest if outline.needs_details(change, case) else None)
        ]
        body = _fenced(lines) + _more(len(cases) - len(shown))
        yield _collapsible(f"{title} ({len(cases):,})", body, is_open=bool(cases[0].blocks))
    for table in outline.figure_tables(diff):
        yield _collapsible(table.title, _table(table, 5 * others), is_open=False)


def _collapsible(title: str, body: str, is_open: bool) -> str:
    return f"<details{' open' if is_open else ''}><summary><b>{title}</b></summary>\n\n{body}\n\n</details>"


def _more(count: int) -> str:
    return f"\n\nAnd {count:,} more, which `--html` and `--json` list." if count > 0 else ""


def _table(table: outline.Table, most: int) -> str:
    rule = ["---" if column < table.labels else "--:" for column in range(len(table.headings))]
    lines = (f"| {' | '.join(map(_cell, row))} |" for row in [table.headings, rule, *table.rows[:most]])
    return "\n".join(lines) + _more(len(table.rows) - most)


def _cell(content: str) -> str:
    if not isinstance(content, outline.Given):
        return content
    text = escape_pipes(excerpt(content, 80))
    return text and f"{fence_for(text)} {text} {fence_for(text)}"


def _fenced(lines: list[str]) -> str:
    text = "\n".join(lines)
    return text and f"{fence_for(text, 3)}text\n{text}\n{fence_for(text, 3)}"
