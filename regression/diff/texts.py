"""Formats numbers and users' text in the same way for every output."""

from canaryloop.phrases import counted, printable, shorten
from canaryloop.regression.diff.outcomes import Outcome, RunSummary

UNKNOWN = "-"


def visible(text: str) -> str:
    """Return the text as `printable` does, but with its line feeds kept and its tabs as spaces."""
    return "\n".join(map(printable, text.replace("\r\n", "\n").replace("\t", "    ").split("\n")))


def excerpt(text: str, longest: int) -> str:
    """Return the text as one visible line of at most `longest` characters."""
    return shorten(visible(" ".join(text.split())), longest)


def count_cases(count: int) -> str:
    return counted(count, "case")


def format_rate(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def format_number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_cost(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    return f"${usd:,.{2 if usd >= 1 or not usd else 4 if usd >= 0.001 else 6}f}"


def format_p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def format_result(outcome: Outcome | None) -> str:
    if outcome is None:
        return "absent"
    return outcome.result.replace("_", " ") + (f" {outcome.passes}/{outcome.trials}" if outcome.trials > 1 else "")


def format_cases(run: RunSummary) -> str:
    return f"{run.cases:,}" + (f" ×{run.repeats}" if run.repeats > 1 else "") + ("" if run.finished else ", unfinished")
