"""Findings on dropped spans that look like an agent's, and the lines of settings that would read what is unread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.commands import export_line, toml_text
from canaryloop.analysis.doctor.models import Finding, Fix, Level
from canaryloop.analysis.doctor.unmatched import MOST_EXAMPLES, quoted
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_MOST_ROWS = 5000
_MOST_SENDERS = 20
_MOST_NAMES_A_FIELD = 3
_ONGOING = timedelta(hours=1)

_UNREAD = f"""
    SELECT sender, field, attribute, kind, dropped, min(rank) AS surest, max(time) AS last
    FROM unread_attributes
    WHERE time >= {{since:DateTime64(6, 'UTC')}}
    GROUP BY sender, field, attribute, kind, dropped
    ORDER BY surest, length(attribute), attribute, sender, field, kind, dropped
    LIMIT {_MOST_ROWS}
"""
# A span knows its own agent or service, and only its trace knows whose turn it is.
_SENDERS = """
    SELECT arrayJoin([toString(service), toString(if(agent = '', service, agent))]) AS sender, max(received)
    FROM spans
    WHERE kind NOT IN ('', 'evaluation', 'details') AND NOT kept AND trace_id IN (
        SELECT trace_id FROM traces
        WHERE agent = {agent:String} AND arrived >= {since:DateTime64(6, 'UTC')}
        ORDER BY arrived DESC
        LIMIT 100
    )
    GROUP BY sender
"""

# By a finding's subject, or else its code, the fields of `otlp_names` that would mend it.
_FIELDS = {
    "user": ("user_id",),
    "question": ("input",),
    "answer": ("output",),
    "arguments": ("tool_args",),
    "cost": ("model", "input_tokens", "output_tokens", "cost_usd"),
    "no_session": ("session_id",),
    "placeholder_session": ("session_id",),
    "no_version": ("version",),
}
_OF_FIELDS = ("never_sent", "version_lacks", "missing_field", "traces", "placeholder_session")
# Two attributes for one of these would give one trace two identities.
_IDENTITIES = ("session_id", "user_id", "version")
# The first line of `otlp_kinds` that fits a span decides, and an agent's span may have a model's totals.
_KINDS = {"tool": "a tool's", "agent": "an agent's", "embedding": "an embedding's", "model": "a model's"}
_LATER_ONLY = "mends only the spans that come afterwards, since unread attributes are not stored"

_Names = dict[str, list[str]]


@dataclass(frozen=True)
class _Row:
    sender: str
    field: str
    attribute: str
    kind: str
    dropped: bool
    rank: int
    last: datetime


class UnreadAttributes:
    """What intake has noted since some time, with the agents that it may belong to."""

    def __init__(self, connection: Connection, settings: Settings, agents: Iterable[str], since: datetime) -> None:
        self._settings = settings
        self._rows = [_Row(*row) for row in connection.rows(_UNREAD, since=since)]
        self._senders: dict[str, dict[str, datetime]] = {}
        """By agent and sender, when the last span of a known kind came."""
        for agent in agents if self._rows else ():
            senders = dict(connection.rows(_SENDERS, agent=agent, since=since))
            self._senders[agent] = senders | {agent: max(senders.values(), default=since)}
        self._all_names: dict[str, list[str]] = {field: list(names) for field, names in settings.otlp_names.items()}
        self._all_kinds: dict[str, Any] = dict(settings.otlp_kinds)
        self._with_lines: list[tuple[Fix, bool]] = []

    def suggest(self, findings: Sequence[Finding], only: str, now: datetime) -> list[Finding]:
        """Return the findings with the lines that would mend them, and then those on dropped spans. Call it once."""
        found = [*map(self._with_names, findings), *self._check_dropped(only, now)]
        # A variable replaces the one before it, so each holds all the lines.
        for fix, has_kinds in self._with_lines:
            tables = {"otlp_kinds": self._all_kinds if has_kinds else {}, "otlp_names": self._all_names}
            fix.commands = [export_line(name, table) for name, table in tables.items() if table]
        return found

    def _with_names(self, finding: Finding) -> Finding:
        fields = _FIELDS.get(finding.subject or finding.code, ()) if finding.code in _OF_FIELDS else ()
        senders = self._senders.get(finding.agent or "", {})
        own = [row for row in self._rows if row.sender in senders and not row.dropped]
        rows = [row for row in own if row.field in fields]
        if not rows or finding.fix == fixes.NOTHING:
            return finding
        if any(row.field == "input_tokens" for row in rows):
            rows += [row for row in own if row.field == "cached_input_tokens"]
        if names := self._new_names(rows):
            listed = ", ".join(quoted(name) for some in names.values() for name in some)
            fix = self._lines(f"The spans have {listed}, which is not read. If that holds it,", names, {})
        else:
            text = f"The setting otlp_names now reads {quoted(rows[0].attribute)}. It {_LATER_ONLY}."
            fix = finding.fix.model_copy(update={"text": f"{text} If those lack it too: {finding.fix.text}"})
        return finding.model_copy(update={"fix": fix})

    def _new_names(self, rows: Iterable[_Row]) -> _Names:
        """Return by field the surest attributes, less those that the settings have got since."""
        names: _Names = defaultdict(list)
        for row in rows:
            most = 1 if row.field in _IDENTITIES else _MOST_NAMES_A_FIELD
            if row.field != "kind" and row.attribute not in names[row.field] and len(names[row.field]) < most:
                names[row.field].append(row.attribute)
        unset = {field: [name for name in some if name not in self._set(field)] for field, some in names.items()}
        return {field: some for field, some in unset.items() if some}

    def _set(self, field: str) -> list[str]:
        return [name for each, names in self._settings.otlp_names.items() if each == field for name in names]

    def _lines(self, opening: str, names: _Names, kinds: Mapping[str, str]) -> Fix:
        tables = []
        for attribute, kind in kinds.items():
            self._all_kinds[attribute] = {**self._all_kinds.get(attribute, {}), "*": kind}
            tables.append(f'[otlp_kinds.{toml_text(attribute)}]\n"*" = "{kind}"')
        lines = []
        for field, some in sorted(names.items()):
            self._all_names[field] = list(dict.fromkeys([*self._all_names.get(field, ()), *some]))
            lines.append(f"{field} = [{', '.join(map(toml_text, [*self._set(field), *some]))}]")
        if lines:
            tables.append("\n".join(["[otlp_names]", *lines]))
        fix = Fix(
            text=f"{opening} put this in the service's settings file, under the heading if the file has it already. "
            f"Or run the `export` where the service starts. Then restart it. That {_LATER_ONLY}.",
            snippet="\n\n".join(tables),
            route="opentelemetry",
        )
        self._with_lines.append((fix, bool(kinds)))
        return fix

    def _check_dropped(self, only: str, now: datetime) -> Iterator[Finding]:
        by_sender = defaultdict(list)
        for row in self._rows:
            if row.dropped:
                by_sender[row.sender].append(row)
        shown = sorted(by_sender, key=lambda sender: (sender not in self._senders.get(only, {only}), sender))
        for sender in shown[:_MOST_SENDERS]:
            rows = by_sender[sender]
            owners = [agent for agent, senders in self._senders.items() if agent and sender in senders]
            read_until = max((self._senders[agent][sender] for agent in owners), default=None)
            signs = [row for row in rows if row.field == "kind"]
            # Frameworks have spans of their own that hold nothing more than the ones that are read.
            if signs := [row for row in signs if row.kind] or ([] if owners else signs):
                agent = owners[0] if len(owners) == 1 else sender if only and sender == only else None
                yield self._dropped(sender, agent, signs, rows, read_until, now)

    def _dropped(
        self,
        sender: str,
        agent: str | None,
        signs: list[_Row],
        rows: list[_Row],
        read_until: datetime | None,
        now: datetime,
    ) -> Finding:
        last = max(row.last for row in signs)
        unset = [row for row in signs if "*" not in self._settings.otlp_kinds.get(row.attribute, ())]
        is_mended = not unset and read_until is not None and read_until > last
        level: Level = "warning" if read_until or not signs[0].kind else "problem"
        if is_mended or (read_until and read_until - last > _ONGOING):
            level = "note"
        if kinds := self._safe_kinds(unset):
            names = self._new_names(row for row in rows if row.kind in kinds.values())
            fix = self._lines("If they are that,", names, kinds)
        elif unset:
            fix = fixes.for_signal("kind", ["opentelemetry"])
        else:
            fix = fixes.NOTHING if is_mended else Fix(text=f"The setting otlp_kinds is in place. It {_LATER_ONLY}.")
        return Finding(
            level=level,
            code="dropped_spans",
            subject=sender,
            agent=agent,
            message=f"Spans{f' of {quoted(sender)}' if sender else ''} look like an agent's work, but are of no known "
            f"kind. The last came at {last:%H:%M} UTC.",
            effect="Their texts, tokens and tool calls are lost." if read_until else "They become no turn.",
            examples=[
                f"attribute {quoted(row.attribute)}" + (f", as on {_KINDS[row.kind]} span" if row.kind else "")
                for row in signs[:MOST_EXAMPLES]
            ],
            fix=fix,
        )

    def _safe_kinds(self, signs: Sequence[_Row]) -> dict[str, str]:
        """Return the kind by attribute, less the attributes that spans of another kind have too."""
        kinds = defaultdict(set)
        for row in self._rows:
            if row.field == "kind" and row.kind:
                kinds[row.attribute].add(row.kind)
        safe = [row for row in signs if kinds[row.attribute] == {row.kind}]
        return {row.attribute: row.kind for row in sorted(safe, key=lambda row: list(_KINDS).index(row.kind))}
