"""Findings on spans that are of no known kind, though they look like an agent's work."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.doctor.otlp_lines import LATER_ONLY, OtlpLines
from canaryloop.analysis.doctor.unmatched import MOST_EXAMPLES, quoted
from canaryloop.analysis.doctor.unread import UnreadAttributes, UnreadRow
from canaryloop.settings import Settings

_MOST_SENDERS = 20
_ONGOING = timedelta(hours=1)
# The first line of `otlp_kinds` that fits a span decides, and an agent's span may have a model's totals.
_KINDS = {"tool": "a tool's", "agent": "an agent's", "embedding": "an embedding's", "model": "a model's"}


def check_dropped_spans(
    unread: UnreadAttributes, lines: OtlpLines, settings: Settings, only: str, *, alone: bool
) -> Iterator[Finding]:
    """Yield a finding for each agent or service that sends such spans, those of the agent `only` first or `alone`."""
    by_sender = defaultdict(list)
    for row in unread.rows:
        if row.dropped:
            by_sender[row.sender].append(row)
    asked = unread.senders.get(only, {only})
    senders = sorted((each for each in by_sender if each in asked or not alone), key=lambda it: (it not in asked, it))
    for sender in senders[:_MOST_SENDERS]:
        rows = by_sender[sender]
        owners = {agent: own[sender] for agent, own in unread.senders.items() if sender in own}
        # Frameworks have spans of their own that hold nothing more than the ones that are read.
        if not (signs := [row for row in rows if row.field == "kind" and (row.kind or not owners)]):
            continue
        signs = [row for row in signs if row.kind] or signs
        last, read_until = max(row.last for row in signs), max(owners.values(), default=None)
        unset = [row for row in signs if "*" not in settings.otlp_kinds.get(row.attribute, ())]
        level: Level = "warning" if owners or not signs[0].kind else "problem"
        if kinds := _safe_kinds(unset, unread):
            names = lines.new_names(row for row in rows if row.kind in kinds.values())
            fix = lines.fix("If that is what they are,", names, kinds)
        elif unset:
            fix = fixes.for_signal("kind", ["opentelemetry"])
        elif read_until and read_until > last:
            level, fix = "note", fixes.NOTHING
        else:
            fix = Fix(text=f"The setting otlp_kinds is in place. It {LATER_ONLY}.")
        yield Finding(
            level="note" if read_until and read_until - last > _ONGOING else level,
            code="dropped_spans",
            subject=sender,
            agent=min(owners) if len(owners) == 1 else only if only and sender == only else None,
            message=_message(sender, last),
            effect="Their texts, tokens and tool calls are lost." if owners else "They become no turn.",
            examples=list(map(_example, signs[:MOST_EXAMPLES])),
            fix=fix,
        )


def _safe_kinds(signs: Sequence[UnreadRow], unread: UnreadAttributes) -> dict[str, str]:
    """Return the kind by attribute, less the attributes that spans of another kind have too."""
    kinds = defaultdict(set)
    for row in unread.rows:
        if row.field == "kind" and row.kind:
            kinds[row.attribute].add(row.kind)
    safe = [row for row in signs if kinds[row.attribute] == {row.kind}]
    return {row.attribute: row.kind for row in sorted(safe, key=lambda row: list(_KINDS).index(row.kind))}


def _message(sender: str, last: datetime) -> str:
    whose = f" of {quoted(sender)}" if sender else ""
    return f"Spans{whose} look like an agent's work, but are of no known kind. The last came at {last:%H:%M} UTC."


def _example(row: UnreadRow) -> str:
    return f"attribute {quoted(row.attribute)}" + (f", as on {_KINDS[row.kind]} span" if row.kind else "")
