"""A calibration and a pairwise comparison, for a terminal."""

from canaryloop.phrases import counted, shorten
from canaryloop.regression.judge.calibrating import Measured
from canaryloop.regression.judge.calibrations import Estimate
from canaryloop.regression.judge.pairwise import Preference
from canaryloop.service.cli.terminal.tables import print_lines, print_table

_MOST_ROWS = 10
_LONGEST_CELL = 160
_WORDS = {True: "pass", False: "fail", None: "not judged"}


def print_calibration(measured: Measured, warning: str | None) -> None:
    calibration = measured.calibration
    counts, bias = calibration.counts, calibration.length_bias
    labels = counted(sum(dict(counts).values()), "label")
    print_lines(
        f"{calibration.model} with the rubric {calibration.rubric}, against {labels} in {calibration.source}", ""
    )
    print_table(
        ["Measure", "Value", "95% interval"],
        [
            ["Agreement", *_shown(calibration.agreement, ".1%")],
            ["Kappa", *_shown(calibration.kappa, ".2f")],
            ["Bias toward length", *(_shown(bias, "+.1%") if bias else ("unknown", ""))],
        ],
    )
    print_lines("")
    print_table(
        ["Label", "Judge passes", "Judge fails"],
        [
            ["pass", str(counts.both_pass), str(counts.only_label_passes)],
            ["fail", str(counts.only_judge_passes), str(counts.both_fail)],
        ],
    )
    misses = sorted(measured.misses, key=lambda miss: miss.passed is not None)
    _print_some(
        ["Answer", "Question", "Label", "Judge", "Reason"],
        [[miss.id or "", miss.question, _WORDS[miss.label], _WORDS[miss.passed], miss.reason] for miss in misses],
    )
    print_lines("", f"Not judged: {counts.not_judged:,}. {_cost(measured.cost_usd)}")
    if bias and not bias.interval[0] <= 0 <= bias.interval[1]:
        print_lines(
            f"Among answers with the same label, the judge favours {'longer' if bias.value > 0 else 'shorter'} ones."
        )
    print_lines(warning or "The judge reaches the set agreement.")


def print_preference(preference: Preference) -> None:
    counts = preference.counts
    print_lines(
        f"New is better in {counted(counts['new'], 'case')}, and old in {counts['old']:,}. Ties: {counts['tie']:,}, "
        f"{preference.orders_disagree:,} of them because the two orders disagreed. "
        f"Not judged: {counts['not_judged']:,}."
    )
    if preference.new_share:
        value, interval = _shown(preference.new_share, ".1%")
        print_lines(f"New wins {value} of the decided cases (95% interval {interval}, p = {preference.p_value:.2g}).")
    _print_some(
        ["Case", "Better", "Old answer", "New answer", "Reason"],
        [
            [pair.case_id, better.replace("_", " "), pair.old_answer or "", pair.new_answer or "", pair.reason]
            for better in ("old", "not_judged", "new")
            for pair in preference.pairs
            if pair.better == better
        ],
    )
    print_lines("", _cost(preference.cost_usd))
    if preference.left_out:
        print_lines(f"Left out, as changed or not in both runs: {counted(len(preference.left_out), 'case')}.")
    if preference.judge.warning:
        print_lines(preference.judge.warning)


def _print_some(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        print_lines("")
        print_table(headings, [[shorten(cell, _LONGEST_CELL) for cell in row] for row in rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        print_lines(f"And {len(rows) - _MOST_ROWS:,} more, which --json lists.")


def _shown(estimate: Estimate, style: str) -> tuple[str, str]:
    low, high = estimate.interval
    return f"{estimate.value:{style}}", f"{low:{style}} to {high:{style}}"


def _cost(usd: float | None) -> str:
    return "The judge's cost is unknown." if usd is None else f"The judge cost ${usd:,.4f}."
