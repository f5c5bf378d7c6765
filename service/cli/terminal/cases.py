"""Cases in a terminal: the list, one case, and the coverage."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from canaryloop.phrases import counted, shorten
from canaryloop.regression.diff.texts import format_rate
from canaryloop.review.cases.coverage import Coverage
from canaryloop.review.cases.requests import CaseDetail
from canaryloop.service.cli.terminal.tables import format_time, print_lines, print_table

_LONGEST_QUESTION = 60
_MEANINGS = {"expected_tools": " (must call)", "forbidden_tools": " (must not call)"}


def print_list(listed: Sequence[dict[str, Any]]) -> None:
    if not listed:
        print_lines("No case matches. Confirm a failure in the review, or use `canaryloop cases add` or `import`.")
        return
    rows = []
    for each in listed:
        case, question = each["case"], shorten(each["case"]["question"], _LONGEST_QUESTION)
        expects = case["expected"]["type"] if case["expected"] else "nothing yet"
        rows.append((case["case_id"], str(each["revision"]), each["status"], case["scenario"] or "", expects, question))
    print_table(("Case", "Rev.", "Status", "Scenario", "Expects", "Question"), rows)
    count = Counter(each["status"] for each in listed)
    print_lines("", f"{count['active']:,} active, {counted(count['draft'], 'draft')}, {count['retired']:,} retired.")
    if count["draft"]:
        print_lines("A draft tests nothing until `canaryloop cases edit` gives it an expectation.")


def print_case(detail: CaseDetail) -> None:
    print_lines(f"Case {detail.case.case_id}, {detail.status} at revision {detail.revision}", "")
    for name, value in detail.case.record().items():
        if value != [] and name != "case_id":
            print_lines(f"{name}{_MEANINGS.get(name, '')}: {value if isinstance(value, str) else _as_json(value)}")
    print_lines("")
    history = detail.changes()
    rows = [
        (
            *(str(each.revision), format_time(each.revised_at), each.revised_by, each.status),
            *(", ".join(change.field for change in changes), each.note),
        )
        for each, changes in history
    ]
    print_table(("Rev.", "Time (UTC)", "By", "Status", "Changed", "Note"), rows)
    for each, changes in history:
        if changes:
            print_lines("", f"Revision {each.revision} changed:")
        for change in changes:
            before, after = _as_json(change.before), _as_json(change.after)
            print_lines(f"  {change.field}", f"    before: {before}", f"    after:  {after}")


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def print_coverage(coverage: Coverage) -> None:
    print_lines(
        f"{counted(coverage.cases, 'active case')} and {counted(coverage.drafts, 'draft')}, beside "
        f"{counted(coverage.sessions, 'session')} of the last {counted(coverage.days, 'day')}."
    )
    for breakdown in coverage.breakdowns:
        rows = [
            (
                *(each.name, f"{each.cases:,}", format_rate(each.case_share), f"{each.drafts:,}"),
                *("-" if each.sessions is None else f"{each.sessions:,}", format_rate(each.traffic_share)),
                "thin" if each.thin else "",
            )
            for each in breakdown.strata
        ]
        if rows:
            print_lines("")
            print_table((breakdown.by.capitalize(), "Cases", "Share", "Drafts", "Sessions", "Share", ""), rows)
        if breakdown.cases_outside or breakdown.drafts_outside or (rows and breakdown.sessions_outside):
            cases, drafts = counted(breakdown.cases_outside, "case"), counted(breakdown.drafts_outside, "draft")
            sessions = counted(breakdown.sessions_outside, "session")
            print_lines(*([] if rows else [""]), f"With no {breakdown.by}: {cases}, {drafts} and {sessions}.")
    if coverage.thin:
        print_lines("", *coverage.thin)
