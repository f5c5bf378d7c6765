"""The review in a terminal: lists of items, and one item's conversation."""

import json
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from canaryloop.analysis.sessions.conversation import ConversationTurn
from canaryloop.phrases import counted, printable
from canaryloop.review.models import EXPIRED, Batch, Item, ItemDetail, ItemPage, Reaction
from canaryloop.service.cli.terminal.tables import plain_console, plain_text

Entry = tuple[str, str]

_LONGEST_QUESTION, _LONGEST_RESULT, _MOST_LISTED = 120, 400, 8
_MOST_REASONS, _LABEL_WIDTH = 2, 14
_STYLES = {"User": "bold cyan", "Agent": "bold", "Error": "red", "Reaction": "yellow", "Re-asked": "yellow"}


def print_page(page: ItemPage, status: str) -> None:
    _print_items(page.items)
    print(f"Showing {len(page.items):,} of {counted(page.total, f'{status} item')}.")


def print_batch(batch: Batch) -> None:
    _print_items(batch.items)
    print(
        f"Week {batch.week}: {batch.reviewed:,} reviewed of a budget of {batch.budget:,}, {len(batch.items):,} to go. "
        f"The backlog is {counted(batch.backlog, 'item')}."
    )


def print_detail(detail: ItemDetail, *, full: bool) -> None:
    console, item, shown = wide_console(), detail.item, detail.shown
    outcome = {True: "completed", False: "not completed", None: "no declared outcome"}[detail.outcome]
    about = [
        ("Agent", f"{item.agent}, on {', '.join(item.versions)}"),
        ("Reasons", ", ".join(item.reasons)),
        ("Size", f"{counted(item.group_size, 'session')}, {counted(item.users, 'user')}"),
        ("Round", str(item.round)),
        ("Session", f"{shown.session_id} ({outcome})"),
    ]
    print_block(console, f"Item {item.id}: {', '.join([item.status, *_marks(item)])}", about)
    for turn in detail.conversation:
        title = f"Turn {turn.turn_id}, {turn.time:%Y-%m-%d %H:%M:%S} UTC, {turn.version}"
        entries = list(turn_entries(turn, full))
        if turn.failing:
            print_block(console, f">> FAILING ({', '.join(shown.reasons)}): {title}", entries, "bold red")
        else:
            print_block(console, title, entries)
    if item.group_size > 1:
        wordings = [(f"{each.count:,} x", each.text) for each in item.wordings]
        print_block(console, "Wordings", _some(wordings, full))
        sessions = [(f"{each.time:%m-%d %H:%M}", f"{each.session_id} on {each.version}") for each in detail.members]
        print_block(console, "Latest sessions", _some(sessions, full))
    if item.second_review:
        print_block(console, "Reviews", [("", "Hidden, so that the second is independent. --json has them.")])
    elif detail.reviews:
        reviews = [
            (each.decision, f"by {each.reviewer}, cause {each.cause or 'not given'}. {each.note}")
            for each in detail.reviews
        ]
        print_block(console, "Reviews", reviews)
    print_block(console, f"Prefilled case {detail.draft.case_id}", _draft(detail))


def turn_entries(turn: ConversationTurn, full: bool) -> Iterator[Entry]:
    absent = EXPIRED if turn.expired else "(no text)"
    yield "User", turn.question or absent
    for call in turn.tools:
        latency = "" if call.latency_ms is None else f" ({call.latency_ms:,.0f} ms)"
        yield "Tool", f"{call.name}{latency} {_shortened(call.args, full)}"
        yield "  result", _shortened(call.result, full)
        yield "  error", call.error
    yield "SQL", turn.sql
    yield from _some([("Evidence", _shortened(passage, full)) for passage in turn.evidence], full)
    yield "Agent", turn.answer or absent
    yield "Error", turn.error or ""
    yield from (("Reaction", _describe(reaction)) for reaction in turn.reactions)
    yield "Re-asked", "The user asked this again." if turn.reasked else ""
    yield "Pushback", "The user's next message pushed back on this answer." if turn.pushback else ""
    yield "Non-answer", "The agent declined, found nothing or said nothing." if turn.non_answer else ""
    yield "Trace", turn.trace_url


def _describe(reaction: Reaction) -> str:
    what = f"score {reaction.name} = {reaction.value}" if reaction.kind == "score" else reaction.kind
    return f"{what}: {reaction.text}" if reaction.text else what


def _draft(detail: ItemDetail) -> list[Entry]:
    draft = detail.draft
    expected = draft.record().get("expected")
    return [
        ("Expected", json.dumps(expected, ensure_ascii=False) if expected else "Nothing yet, so it would be a draft."),
        ("Scenario", draft.scenario or ""),
        ("Difficulty", draft.difficulty or ""),
        ("User role", draft.user_role or ""),
        ("Tags", ", ".join(draft.tags)),
        ("Must call", ", ".join(draft.expected_tools)),
        ("Never call", ", ".join(draft.forbidden_tools)),
    ]


def _marks(item: Item) -> list[str]:
    flags = ("came_back", "new_in_canary", "reopened", "second_review")
    return [flag.replace("_", " ") for flag in flags if getattr(item, flag)]


def _shortened(text: str, full: bool) -> str:
    return text if full or len(text) <= _LONGEST_RESULT else f"{text[:_LONGEST_RESULT]}… (--full has the rest)"


def _some(entries: list[Entry], full: bool) -> list[Entry]:
    more = len(entries) - _MOST_LISTED
    return entries if full or more <= 0 else [*entries[:_MOST_LISTED], ("", f"and {more:,} more (--full)")]


def print_block(console: Console, title: str, entries: Sequence[Entry], style: str = "bold") -> None:
    """Print labelled texts with a bar before each line, so that no line can pass for one of our labels."""
    console.print(plain_text(title, style))
    for label, text in entries:
        lines = Text("\n".join(printable(line.expandtabs(4)) for line in text.strip().splitlines()))
        for number, line in enumerate(lines.wrap(console, console.width - _LABEL_WIDTH - 2) if lines else []):
            line.rstrip()
            start = f"  {'' if number else label}".ljust(_LABEL_WIDTH)
            console.print(Text.assemble((start, _STYLES.get(label, "dim")), ("| ", "dim"), line))
    console.print()


def _print_items(items: Sequence[Item]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Item", no_wrap=True, min_width=16)
    table.add_column("Agent", overflow="fold")
    table.add_column("Size", justify="right", min_width=4)
    table.add_column("Why", overflow="fold")
    table.add_column("Question", overflow="fold")
    for item in items:
        question = " ".join(item.question.split())
        if cell_len(question) > _LONGEST_QUESTION:
            question = set_cell_size(question, _LONGEST_QUESTION - 1) + "…"
        question += f" (as {item.user_role})" if item.user_role else ""
        more = len(item.reasons) - _MOST_REASONS
        why = ", ".join([*_marks(item), *item.reasons[:_MOST_REASONS]]) + (f" +{more}" if more > 0 else "")
        cells = (item.id, item.agent, f"{item.group_size:,}", why, question)
        table.add_row(*(plain_text(cell) for cell in cells))
    if items:
        wide_console().print(table)


def wide_console() -> Console:
    console = plain_console()
    # Text that is folded cannot be found with grep.
    console.width = max(console.width, 40) if console.is_terminal else 10_000
    return console
