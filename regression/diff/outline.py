"""What a comparison shows and in which order, for the terminal, Markdown and HTML alike. Nothing here is escaped."""

from collections.abc import Iterator
from dataclasses import dataclass

from canaryloop.phrases import counted
from canaryloop.regression.diff.measures import THIN
from canaryloop.regression.diff.models import Band, Block, CaseChange, Change, Diff
from canaryloop.regression.diff.outcomes import Confirming, Outcome
from canaryloop.regression.diff.texts import (
    count_cases,
    excerpt,
    format_cases,
    format_cost,
    format_number,
    format_p,
    format_rate,
    format_result,
)

TITLES: dict[Change, str] = {
    "right_to_wrong": "Right to wrong",
    "unconfirmed": "Unconfirmed",
    "wavering": "Wavering",
    "wrong_to_right": "Wrong to right",
    "still_failing": "Still failing",
    "unstable": "Unstable",
    "added": "Added",
    "changed": "Changed",
    "unknown_in_old": "No result in OLD",
    "unknown_in_new": "No result in NEW",
    "case_fault": "Faulty cases",
    "removed": "Not in NEW",
}
BLOCKS: dict[Block, str] = {
    "right_to_wrong": "went from right to wrong",
    "must_pass": "must pass",
    "unsafe": "fails a safety check that it passed in OLD",
    "no_old_result": "fails, with no result in OLD",
    "unconfirmed": "failed, and is not confirmed yet",
    "incomplete": "has no whole result in NEW",
}


class Given(str):
    """A cell that holds users' text, which each format must escape."""


@dataclass(frozen=True)
class Table:
    """A table whose first `labels` columns hold words, and whose other columns hold numbers."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    labels: int = 1


def sections(diff: Diff) -> list[tuple[Change, str, list[CaseChange]]]:
    return [(change, title, diff.cases[change]) for change, title in TITLES.items() if diff.cases[change]]


def runs_table(diff: Diff) -> Table:
    rows = [
        [
            side,
            Given(run.version or ""),
            Given(run.run_id),
            format_cases(run),
            format_rate(run.pass_rate),
            format_cost(run.cost),
        ]
        for side, run in (("OLD", diff.old), ("NEW", diff.new))
    ]
    return Table("Runs", ["", "Version", "Run", "Cases", "Pass rate", "Cost"], rows, labels=3)


def paired_sentences(diff: Diff) -> list[str]:
    paired, rate = diff.paired, diff.paired.pass_rate
    if not rate.cases:
        return ["No case has a result in both runs at the same revision."]
    sentences = [
        f"On the {count_cases(rate.cases)} with a result in both runs, the pass rate went from {format_rate(rate.old)} "
        f"to {format_rate(rate.new)}: {paired.better:,} did better and {paired.worse:,} worse "
        f"(sign test, {format_p(paired.p_value)})."
    ]
    for name, both, show in (("steps", paired.steps, format_number), ("cost", paired.cost, format_cost)):
        if both.cases:
            sentences.append(f"Mean {name} went from {show(both.old)} to {show(both.new)}.")
    if confirming := diff.new.confirming:
        sentences.append(confirming_sentence(confirming))
    if (rechecking := diff.old.confirming) and any(case.recheck for cases in diff.cases.values() for case in cases):
        sentences.append(confirming_sentence(rechecking, "In OLD, confirming"))
    return sentences


def confirming_sentence(confirming: Confirming, subject: str = "Confirming") -> str:
    costs = {"agent": confirming.agent_cost_usd, "judge": confirming.judge_cost_usd}
    spent = ", ".join(f"{format_cost(usd)} for the {payee}" for payee, usd in costs.items() if usd is not None)
    calls = counted(confirming.attempts, "further call")
    return f"{subject} took {calls}{spent and f' ({spent})'}, which the other figures leave out."


def figure_tables(diff: Diff) -> Iterator[Table]:
    for by in dict.fromkeys(stratum.by for stratum in diff.strata):
        chosen = [each for each in diff.strata if each.by == by]
        rows = [
            [
                "none" if each.name is None else Given(each.name),
                f"{each.cases:,}{' (thin)' if each.thin else ''}",
                format_rate(each.old),
                format_rate(each.new),
                f"{each.right_to_wrong:,}",
                f"{each.wrong_to_right:,}",
            ]
            for each in chosen
        ]
        note = f" (thin: under {THIN} cases)" if any(each.thin for each in chosen) else ""
        yield Table(f"Pass rate by {by}{note}", [by.capitalize(), "Cases", "OLD", "NEW", "To wrong", "To right"], rows)
    if diff.scores:
        rows = []
        for score in diff.scores:
            rows.append([Given(score.name), "mean", format_number(score.old), format_number(score.new)])
            rows += [["", _band_name(band), f"{band.old:,}", f"{band.new:,}"] for band in score.distribution]
        yield Table("Scores", ["Score", "Value", "OLD", "NEW"], rows, labels=2)


def movement(case: CaseChange) -> str:
    """Describe how a case changed, such as `passed → failed, steps 1 → 4`."""
    parts = [f"{format_result(case.old)} → {format_result(case.new)}"]
    if again := case.confirmation:
        parts.append(f"then passed {again.passes} of {counted(again.trials, 'further trial')}")
    if again := case.recheck:
        parts.append(f"OLD passed {again.passes} of {counted(again.trials, 'further trial')}")
    for name, show in (("steps", format_number), ("cost", format_cost)):
        old, new = (getattr(outcome, name, None) for outcome in (case.old, case.new))
        if (old, new) != (None, None):
            parts.append(f"{name} {show(old)} → {show(new)}")
    return ", ".join(parts)


def question_of(case: CaseChange) -> str:
    return next(outcome.question for outcome in (case.new, case.old) if outcome)


def details(case: CaseChange) -> Iterator[tuple[str, str]]:
    """Give the labelled texts that explain a case. The texts are users', and are not escaped."""
    yield "Question", question_of(case)
    for side, outcome in (("OLD", case.old), ("NEW", case.new)):
        if outcome and outcome.answer is not None:
            yield side, outcome.answer
        if outcome and outcome.sql and outcome.sql != outcome.answer:
            yield f"{side} SQL", outcome.sql
    if case.blocks == "no_old_result" and case.old and case.old.answer is None:
        yield from (("OLD", reason) for reason in case.old.reasons)
    for reason in case.new.reasons if case.new else []:
        yield "Why", reason
    if again := further_failure(case):
        if again.answer is not None:
            yield "Again", again.answer
        yield from (("Why", reason) for reason in again.reasons)


def further_failure(case: CaseChange) -> Outcome | None:
    """Return a case's further trials if they went wrong for a reason that its planned ones do not show."""
    again = case.confirmation
    return again if again and case.new and not set(again.reasons) <= set(case.new.reasons) else None


def case_lines(case: CaseChange, longest: int | None) -> list[str]:
    """Return a case as lines of plain text. Its details are cut to `longest`, or left out if that is None."""
    note = f" [blocks: {BLOCKS[case.blocks]}]" if case.blocks not in (None, "right_to_wrong") else ""
    head = f"{excerpt(case.case_id, 200)}: {movement(case)}{note}"
    if longest is None:
        return [head]
    return [head, *(f"  {label + ':':<10}{excerpt(text, longest)}" for label, text in details(case))]


def needs_details(change: Change, case: CaseChange) -> bool:
    return bool(case.blocks) or change == "case_fault"


def _band_name(band: Band) -> str:
    low, high = format_number(band.low), format_number(band.high)
    return f"cases at {low}" if band.low == band.high else f"cases from {low} to {high}"
