"""Sessions in a terminal: a list of them, and one conversation."""

from canaryloop.analysis.sessions.models import SessionDetail, SessionPage, SessionRow
from canaryloop.phrases import counted
from canaryloop.service.cli.terminal.review import print_block, turn_entries, wide_console
from canaryloop.service.cli.terminal.tables import format_time, print_lines, print_table

_LONGEST_QUESTION = 80


def print_sessions(page: SessionPage) -> None:
    if page.sessions:
        headings = ("Session", "User", "Began (UTC)", "Version", "Outcome", "Latency", "Cost", "Steps", "Question")
        print_table(headings, [_cells(row) for row in page.sessions])
    more = f" For the next page, add --cursor {page.next_cursor}" if page.next_cursor else ""
    print_lines(f"Showing {counted(len(page.sessions), 'session')} of {page.agent}.{more}")
    if page.left_out:
        print_lines(f"Left out {', '.join(page.left_out)}, as reports do. --where environment=NAME shows one.")


def print_session(session: SessionDetail, *, full: bool) -> None:
    console, shown = wide_console(), len(session.turns)
    is_cut = session.earlier_turns or session.later_turns
    about = [
        ("Agent", f"{session.agent}, on {', '.join(session.versions)}"),
        ("User", session.user_id),
        ("Outcome", f"{session.outcome} ({'declared' if session.declared else 'inferred'})"),
        ("Signals", ", ".join(_marks(session))),
        ("Cost", _dollars(session.cost_usd)),
        ("Turns", f"{session.earlier_turns + 1:,} to {session.earlier_turns + shown:,} are shown" if is_cut else ""),
    ]
    print_block(console, f"Session {session.session_id}", about)
    for turn in session.turns:
        facts = (turn.version, turn.model, _seconds(turn.latency_ms), _dollars(turn.cost_usd))
        title = ", ".join([f"Turn {turn.turn_id}", f"{format_time(turn.time)} UTC", *filter(None, facts)])
        print_block(console, title, list(turn_entries(turn, full)))


def _cells(row: SessionRow) -> list[str]:
    question = " ".join(row.question.split())
    return [
        *(row.session_id, row.user_id, format_time(row.started_at), ", ".join(row.versions)),
        *(", ".join([row.outcome, *_marks(row)]), _seconds(row.latency_ms), _dollars(row.cost_usd), str(row.steps)),
        question if len(question) <= _LONGEST_QUESTION else question[: _LONGEST_QUESTION - 1] + "…",
    ]


def _marks(row: SessionRow) -> list[str]:
    return [*(key for key in row.signals if key != "tool_error"), *(f"{name} failed" for name in row.failing_tools)]


def _seconds(latency_ms: float | None) -> str:
    return "" if latency_ms is None else f"{latency_ms / 1000:.1f} s"


def _dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:.4f}"
