"""A run's summary for a terminal."""

from pathlib import Path

from canaryloop.phrases import counted
from canaryloop.regression.diff.outline import confirming_sentence
from canaryloop.regression.runs.reasons import quoted
from canaryloop.regression.runs.summary import CaseSummary, Summary
from canaryloop.service.cli.terminal.tables import print_lines, print_table

_MOST_CASES = 20
_HEADINGS = {
    "failed": "Failed",
    "unstable": "Unstable",
    "case_fault": "The case's fault, not the agent's",
    "not_judged": "Not judged",
}
_FLIP_HEADINGS = {
    "right_to_wrong": "Right to wrong since the old run",
    "unconfirmed": "Passed in the old run, and not confirmed yet",
    "wavering": "Wavering, as further calls showed",
}
_WORDS = {"case_fault": "with a fault of the case", "not_judged": "not judged", "not_run": "not run"}


def print_summary(summary: Summary, out: Path) -> None:
    if summary.checks:
        _print_layers(summary)
    for heading, cases in _groups(summary).items():
        if cases:
            print_lines("", f"{heading}:")
        for case in cases[:_MOST_CASES]:
            rate = f" ({case.passes} of {case.trials} passed)" if summary.repeats > 1 else ""
            print_lines(f"  {case.case_id}{rate}: {' '.join(case.reasons[:3])}")
        if len(cases) > _MOST_CASES:
            print_lines(f"  And {len(cases) - _MOST_CASES:,} more, which --json lists.")
    counts = ", ".join(f"{count:,} {_WORDS.get(name, name)}" for name, count in summary.results.items() if count)
    rate = "" if summary.pass_rate is None else f" Pass rate: {summary.pass_rate:.1%}."
    version = f" of version {summary.version}" if summary.version else ""
    print_lines("", f"{counted(len(summary.cases), 'case')}: {counts}.{rate}", _cost(summary))
    if summary.confirming:
        print_lines(confirming_sentence(summary.confirming))
    print_lines(f"Run {summary.run_id}{version} is in {out}.", *_warnings(summary))
    if against := summary.against:
        print_lines("", f"Against run {against.run_id}, `regress diff` says: {against.verdict}", *against.reasons)


def print_recheck(summary: Summary, out: Path) -> None:
    """Print what a recheck found. The old run's own results are as they were, and are left out."""
    against = summary.against
    assert against
    if summary.confirming:
        print_lines(confirming_sentence(summary.confirming, f"In {out}, confirming"))
    for change, heading in _FLIP_HEADINGS.items():
        if names := getattr(against, change):
            print_lines(f"{heading}: {quoted(names)}.")
    if names := against.to_recheck:
        print_lines(
            f"Still to recheck, and blocking until then: {quoted(names)}. The same command goes on from here. "
            "A call that gives no reply or is not judged settles nothing."
        )
    print_lines(*_warnings(summary), "", f"`regress diff` says: {against.verdict}", *against.reasons)


def _groups(summary: Summary) -> dict[str, list[CaseSummary]]:
    """Return the cases to list, by heading. Those that flipped since the old run stand apart from other failures."""
    groups: dict[str, list[CaseSummary]] = {heading: [] for heading in (_HEADINGS | _FLIP_HEADINGS).values()}
    flipped = {name: heading for key, heading in _FLIP_HEADINGS.items() for name in getattr(summary.against, key, ())}
    for case in summary.cases:
        if heading := flipped.get(case.case_id) or _HEADINGS.get(case.result):
            groups[heading].append(case)
    return groups


def _print_layers(summary: Summary) -> None:
    rows = [
        [
            each.layer,
            each.name,
            *(f"{count:,}" if count else "-" for count in (each.passed, each.failed, each.not_judged, each.case_fault)),
            "-" if each.mean_score is None else f"{each.mean_score:.2f}",
        ]
        for each in summary.checks
    ]
    print_table(["Layer", "Check", "Passed", "Failed", "Not judged", "Case fault", "Mean score"], rows)


def _cost(summary: Summary) -> str:
    if summary.agent_cost_usd is None:
        agent = "not reported by the agent"
    else:
        agent = f"${summary.agent_cost_usd:,.4f} for the agent"
        if summary.replies_without_cost:
            agent += f" (not reported in {summary.replies_without_cost:,} of its replies)"
    judge = "unknown" if summary.judge_cost_usd is None else f"${summary.judge_cost_usd:,.4f}"
    return (
        f"Cost of {counted(summary.attempts, 'attempt')}: {agent}{f', {judge} for the judge' if summary.judge else ''}."
    )


def _warnings(summary: Summary) -> list[str]:
    warnings = [summary.judge.warning] if summary.judge and summary.judge.warning else []
    if summary.attempts_left:
        warnings.append(f"It is unfinished, with {counted(summary.attempts_left, 'attempt')} left. Add --resume.")
    if summary.confirming and (flips := summary.confirming.unconfirmed):
        warnings.append(f"It has {counted(flips, 'case')} still to confirm. Add --resume, with --against.")
    if undecided := sum(each.not_judged + each.case_fault for each in summary.checks):
        warnings.append(f"Undecided: {counted(undecided, 'check')}. Remove the cause, and --resume checks them again.")
    if summary.attempts and not summary.replies:
        warnings.append("The agent never gave a usable reply. Check how it is called.")
    return warnings
