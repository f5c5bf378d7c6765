"""The digest in words and tables, so that the page and the Markdown say the same.

A plain string here is ours. Whatever came from outside is a `Quote`, which each form must show as text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from zoneinfo import ZoneInfo

from canaryloop.phrases import counted, shorten
from canaryloop.review.digest.models import Digest, Group, Rate, Volume
from canaryloop.review.queue.reasons import REASONS, Reason

UNKNOWN = "unknown"
_INTERVAL = "Share (95% interval)"
_MAX_QUOTE_LENGTH = 140


@dataclass(frozen=True)
class Quote:
    text: str
    item: str | None = None
    case_id: str | None = None

    @property
    def excerpt(self) -> str:
        """The text on one short line."""
        return shorten(self.text, _MAX_QUOTE_LENGTH) or "(no text)"


Row = Sequence[str | Quote]


@dataclass(frozen=True)
class Table:
    words: Sequence[str]
    """The headings of the first columns, which hold words."""
    numbers: Sequence[str]
    """The headings of the other columns, which hold numbers."""
    rows: Sequence[Row]


@dataclass(frozen=True)
class Section:
    title: str
    finding: str
    tables: Sequence[Table] = field(default_factory=list)
    """A table with no rows is not shown."""
    note: str = ""


def period_of(digest: Digest) -> str:
    first, last = digest.monday, digest.monday + timedelta(days=6)
    days = f"{first.day} {first:%B} to {last.day} {last:%B %Y}, {digest.time_zone}."
    return days if digest.over else f"{days} The week is not over."


def headlines_of(digest: Digest) -> list[tuple[str, str]]:
    """Return the main figures, each with its label."""
    counts = {
        "Sessions": digest.volume.sessions,
        "Flagged": digest.volume.flagged,
        "Confirmed failures": digest.decisions.confirmed,
        "Cases added": digest.cases.added,
        "Came back": len(digest.came_back),
        "Backlog now": digest.backlog.items,
    }
    return [(f"{count:,}", label) for label, count in counts.items()]


def sections_of(digest: Digest) -> list[Section]:
    parts = (_volume, _confirmed, _came_back, _largest, _cases, _backlog, _signals, _missed, _agreement)
    return [section for part in parts if (section := part(digest))]


def _volume(digest: Digest) -> Section:
    week, before = digest.volume, digest.volume_before
    if not week.sessions:
        return Section("Volume", f"No mature session began in this week. The week before had {before.sessions:,}.")
    against = (
        f", against {before.flagged / before.sessions:.1%} of {before.sessions:,} the week before."
        if before.sessions
        else ". The week before had no sessions."
    )
    measured = {reason: count for reason, count in week.reasons.items() if count is not None}
    rows = [
        (
            REASONS[reason].label,
            f"{count:,}",
            _share(week, reason),
            *([_share(before, reason)] if before.sessions else []),
        )
        for reason, count in sorted(measured.items(), key=lambda pair: -pair[1])
    ]
    unmeasured = ", ".join(REASONS[reason].label.lower() for reason in week.reasons if reason not in measured)
    return Section(
        "Volume",
        f"{week.flagged / week.sessions:.1%} of {counted(week.sessions, 'session')} were flagged{against}",
        [Table(["Reason"], ["Sessions", "Share", *(["Week before"] if before.sessions else [])], rows)],
        "A session can have several reasons." + (f" Not measured: {unmeasured}." if unmeasured else ""),
    )


def _confirmed(digest: Digest) -> Section:
    made = digest.decisions
    unsure = f" Reviewers were unsure of {counted(made.unsure, 'item')}." if made.unsure else ""
    if not (decided := made.confirmed + made.dismissed):
        return Section("Confirmed failures", f"No item was decided in this week.{unsure}")
    causes = [
        ((each.cause or "not given").capitalize(), f"{each.items:,}", f"{each.sessions:,}") for each in made.by_cause
    ]
    versions: list[Row] = [
        (*_agent(digest, each.agent), Quote(each.version), f"{each.items:,}", f"{each.only_here:,}")
        for each in made.by_version
    ]
    return Section(
        "Confirmed failures",
        f"{counted(decided, 'item')} decided: {made.confirmed:,} confirmed, {made.dismissed:,} dismissed.{unsure}",
        [
            Table(["Cause"], ["Items", "Sessions in them"], causes),
            Table([*_agent_heading(digest), "Version"], ["Items", "On it alone"], versions),
        ],
        "An item counts under every version that it failed on. Versions differ in traffic." if versions else "",
    )


def _came_back(digest: Digest) -> Section:
    if not (groups := digest.came_back):
        return Section("Came back", "No confirmed failure came back on a later version.")
    headings, names = _group_columns(digest, groups)
    rows = [
        (*name, Quote(each.version), each.status, f"{each.sessions:,}")
        for name, each in zip(names, groups, strict=True)
    ]
    return Section(
        "Came back",
        f"{counted(len(rows), 'confirmed failure')} came back on a later version.",
        [Table([*headings, "Version", "Now"], ["Sessions"], rows)],
    )


def _largest(digest: Digest) -> Section:
    if not (groups := digest.largest_groups):
        return Section("Largest groups", "No question failed in more than one session.")
    headings, names = _group_columns(digest, groups)
    rows = [
        (*name, each.status, f"{each.sessions:,}", f"{each.users:,}") for name, each in zip(names, groups, strict=True)
    ]
    return Section(
        "Largest groups",
        "The questions that failed in the most sessions this week.",
        [Table([*headings, "Now"], ["Sessions", "Users"], rows)],
    )


def _cases(digest: Digest) -> Section:
    cases = digest.cases
    added = f"{counted(cases.added, 'case')} added, {cases.from_reviews:,} by review" if cases.added else "None added"
    drafts = f" {counted(cases.drafts, 'draft')} now waiting for an expectation." if cases.drafts else ""
    rows = [(Quote(each.question, case_id=each.case_id), Quote(each.case_id)) for each in cases.oldest_drafts]
    return Section("Cases", f"{added}.{drafts}", [Table(["Oldest drafts", "Case"], [], rows)])


def _backlog(digest: Digest) -> Section:
    backlog = digest.backlog
    if not (oldest := backlog.oldest):
        return Section("Backlog", "No item is open now.")
    returned = f" {backlog.came_back:,} of them came back." if backlog.came_back else ""
    since = oldest.first_seen.astimezone(ZoneInfo(digest.time_zone))
    days = max(0, (digest.made_at - oldest.first_seen).days)
    row: Row = (Quote(oldest.question, oldest.item), *_agent(digest, oldest.agent), f"{since:%Y-%m-%d}", f"{days:,}")
    return Section(
        "Backlog",
        f"{counted(backlog.items, 'item')} open now, from {counted(backlog.sessions, 'failure')}.{returned}",
        [Table(["Oldest item", *_agent_heading(digest), "First seen"], ["Days"], [row])],
    )


def _signals(digest: Digest) -> Section:
    title, weeks = "How often a signal was a real failure", digest.pooled_weeks
    if not digest.signals:
        return Section(title, f"Unknown: no flagged item was decided in the last {weeks} weeks.")
    earlier = any(each.pooled != each.week for each in digest.signals)
    rows = [
        (REASONS[each.reason].label, *_rate(each.week), *(_rate(each.pooled) if earlier else ()))
        for each in digest.signals
    ]
    numbers = ["This week", _INTERVAL, *([f"Last {weeks} weeks", _INTERVAL] if earlier else [])]
    return Section(
        title,
        "Confirmed items, out of those decided.",
        [Table(["Signal"], numbers, rows)],
        "Reviewed items are ranked and not random, so these shares need not hold for all flagged sessions.",
    )


def _missed(digest: Digest) -> Section:
    title, weeks = "What the signals miss", digest.pooled_weeks
    if not any(each.sample.decided for each in digest.missed):
        return Section(title, f"Unknown: no session of the random sample was decided in the last {weeks} weeks.")
    rows: list[Row] = [
        (
            *_agent(digest, each.agent),
            *_rate(each.sample),
            f"{each.unflagged:,}",
            f"{each.sessions:,} ({each.interval[0]:,} to {each.interval[1]:,})" if each.interval else UNKNOWN,
        )
        for each in digest.missed
    ]
    numbers = ["Failed in sample", _INTERVAL, "Unflagged this week", "Estimated failures"]
    return Section(
        title,
        "Failures among random sessions that no signal flagged.",
        [Table(_agent_heading(digest), numbers, rows)],
        f"A week's sample is small, so the last {weeks} weeks are pooled.",
    )


def _agreement(digest: Digest) -> Section | None:
    if not (found := digest.agreement):
        return None
    kappa = "undefined, since every decision was the same" if found.kappa is None else f"{found.kappa:.2f}"
    return Section(
        "Agreement",
        f"The second reviewer agreed with the first on {found.agreed:,} of {counted(found.pairs, 'item')} "
        f"({found.share:.0%}). Cohen's kappa is {kappa}.",
    )


def _share(volume: Volume, reason: Reason) -> str:
    if (count := volume.reasons[reason]) is None:
        return UNKNOWN
    return "under 0.1%" if 0 < count < volume.sessions / 1000 else f"{count / volume.sessions:.1%}"


def _rate(rate: Rate) -> tuple[str, str]:
    if rate.interval is None:
        return "none decided", UNKNOWN
    low, high = rate.interval
    return f"{rate.confirmed:,} of {rate.decided:,}", f"{rate.share:.0%} ({low:.0%} to {high:.0%})"


def _group_columns(digest: Digest, groups: Sequence[Group]) -> tuple[list[str], list[list[str | Quote]]]:
    """Return the headings and cells that tell groups apart. Without its role, a question could seem listed twice."""
    headings = ["Question", *_agent_heading(digest), *(["Role"] if any(each.user_role for each in groups) else [])]
    rows: list[list[str | Quote]] = [
        [Quote(each.question, each.item), *_agent(digest, each.agent), Quote(each.user_role) if each.user_role else ""]
        for each in groups
    ]
    return headings, [row[: len(headings)] for row in rows]


def _agent(digest: Digest, agent: str) -> list[Quote]:
    return [] if digest.agent else [Quote(agent)]


def _agent_heading(digest: Digest) -> list[str]:
    return [] if digest.agent else ["Agent"]
