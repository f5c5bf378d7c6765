"""Causes and explanations as lines for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding

from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.spans import Explanation
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.service.cli.terminal.tables import format_time, plain_console, plain_text


def print_causes(causes: Sequence[Cause], address: str | None = None) -> None:
    """Print the causes, each with a link to its sessions if there is a service at `address`."""
    console = plain_console()
    console.print()
    if not causes:
        console.print("No tool, error, scenario, role, model or attribute stands out beyond chance.")
        return
    console.print(plain_text("Likely causes, which are leads and move no verdict", "bold"))
    for number, cause in enumerate(causes, 1):
        lines: list[RenderableType] = [plain_text(f"{number}. {cause.sentence}")]
        if cause.related:
            related = f"In the same sessions: {', '.join(each.name for each in cause.related)}."
            lines.append(Padding(plain_text(related), (0, 0, 0, 3), expand=False))
        console.print(Group(*lines))
        if address:
            # A link that is folded cannot be opened.
            console.print(plain_text(f"   {address}{cause.link}", "dim"), soft_wrap=True)


def print_explanation(found: Explanation, address: str) -> None:
    version = f"version {found.version}" if found.version else "all versions"
    where = f", where {describe_where(found.where)}" if found.where else ""
    console = plain_console()
    console.print(plain_text(f"Agent {found.agent}, {version}{where}", "bold"))
    for heading, span in (("baseline", found.baseline), ("span    ", found.span)):
        console.print(f"{heading} {format_time(span.since)} to {format_time(span.until)} UTC")
    console.print(plain_text(found.summary + (" The figures are those of a random sample." if found.sampled else "")))
    if found.span.rows and found.baseline.rows:
        print_causes(found.causes, address)
