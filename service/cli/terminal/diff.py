"""A comparison of two runs for a terminal or a CI log. The verdict comes last, where a reader's eye rests."""

from canaryloop.regression.diff import outline
from canaryloop.regression.diff.models import Diff
from canaryloop.service.cli.terminal.tables import print_lines, print_table

_LONGEST = 500


def print_diff(diff: Diff) -> None:
    runs = outline.runs_table(diff)
    print_table(runs.headings, [list(map(_for_log, row)) for row in runs.rows])
    for change, title, cases in outline.sections(diff):
        print_lines("", f"{title} ({len(cases):,})")
        for case in cases:
            head, *rest = outline.case_lines(case, _LONGEST if outline.needs_details(change, case) else None)
            print_lines(_for_log(f"- {head}"), *(_for_log(f"  {line}") for line in rest))
    for table in outline.figure_tables(diff):
        print_lines("", table.title)
        print_table(table.headings, [list(map(_for_log, row)) for row in table.rows])
    print_lines("", *outline.paired_sentences(diff), *(_for_log(f"Warning: {each}") for each in diff.warnings))
    print_lines("", f"Verdict: {diff.verdict}", *diff.reasons)


def _for_log(text: str) -> str:
    """Break up `::command::`, `##[` and `##vso[`, which GitHub Actions and Azure Pipelines would obey."""
    text = text.replace("##[", "## [").replace("##vso[", "##vso [")
    return text.replace("::", ": :", 1) if text.lstrip().startswith("::") else text
