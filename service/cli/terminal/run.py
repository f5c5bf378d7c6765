"""A run's summary for a terminal."""

from pathlib import Path

from canaryloop.phrases import counted
from canaryloop.regression.runs.summary import Summary
from canaryloop.service.cli.terminal.tables import print_lines, print_table

_MOST_CASES = 20
_HEADINGS = {
    "failed": "Failed",
    "unstable": "Unstable",
    "case_fault": "The case's fault, not the agent's",
    "not_judged": "Not judged",
}
_WORDS = {"case_fault": "with a fault of the case", "not_judged": "not judged", "not_run": "not run"}


def print_summary(summary: Summary, out: Path) -> None:
    if summary.checks:
        _print_layers(summary)
    for result, heading in _HEADINGS.items():
        if cases := [case for case in summary.cases if case.result == result]:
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
    print_lines(f"Run {summary.run_id}{version} is in {out}.", *_warnings(summary))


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
    if undecided := sum(each.not_judged + each.case_fault for each in summary.checks):
        warnings.append(f"Undecided: {counted(undecided, 'check')}. Remove the cause, and --resume checks them again.")
    if summary.attempts and not summary.replies:
        warnings.append("The agent never gave a usable reply. Check how it is called.")
    return warnings
