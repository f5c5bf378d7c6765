"""Writes the lines of `otlp_names` and `otlp_kinds` that would read what is unread."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.commands import export_line, toml_text
from canaryloop.analysis.doctor.models import Finding, Fix
from canaryloop.analysis.doctor.unmatched import quoted
from canaryloop.analysis.doctor.unread import UnreadAttributes, UnreadRow
from canaryloop.settings import Settings

LATER_ONLY = "mends only the spans that come afterwards, since unread attributes are not stored"

_MOST_NAMES_A_FIELD = 3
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
# Two attributes for one of these could give one trace two identities.
_IDENTITIES = ("session_id", "user_id", "version")

Names = dict[str, list[str]]


class OtlpLines:
    """Collects the settings lines of one diagnosis. Call `write` after all other methods."""

    def __init__(self, settings: Settings) -> None:
        self._in_force: Names = {field: list(names) for field, names in settings.otlp_names.items()}
        self._names, self._kinds = dict(self._in_force), dict[str, Any](settings.otlp_kinds)
        self._fixes: list[tuple[Fix, list[str], Mapping[str, str]]] = []

    def with_names(self, finding: Finding, unread: UnreadAttributes) -> Finding:
        """Return the finding, with a line as its fix if its agent's spans seem to hold what is missing."""
        fields = _FIELDS.get(finding.subject or finding.code, ()) if finding.code in _OF_FIELDS else ()
        senders = unread.senders.get(finding.agent or "", {})
        own = [row for row in unread.rows if row.sender in senders and not row.dropped]
        rows = [row for row in own if row.field in fields]
        if not rows or finding.fix == fixes.NOTHING:
            return finding
        if any(row.field == "input_tokens" for row in rows):
            rows += [row for row in own if row.field == "cached_input_tokens"]
        if names := self.new_names(rows):
            listed = ", ".join(quoted(name) for some in names.values() for name in some)
            fix = self.fix(f"It may be in the spans already, under {listed}. If so,", names, {})
        else:
            text = f"The setting otlp_names now reads {quoted(rows[0].attribute)}. It {LATER_ONLY}."
            fix = finding.fix.model_copy(update={"text": f"{text} If the new ones lack it too: {finding.fix.text}"})
        return finding.model_copy(update={"fix": fix})

    def new_names(self, rows: Iterable[UnreadRow]) -> Names:
        """Return by field the surest attributes, less those that the settings have got since."""
        names: Names = defaultdict(list)
        for row in rows:
            most = 1 if row.field in _IDENTITIES else _MOST_NAMES_A_FIELD
            if row.field != "kind" and row.attribute not in names[row.field] and len(names[row.field]) < most:
                names[row.field].append(row.attribute)
        return {
            field: unset
            for field, some in names.items()
            if (unset := [name for name in some if name not in self._in_force.get(field, ())])
        }

    def fix(self, opening: str, names: Names, kinds: Mapping[str, str]) -> Fix:
        """Return a fix that gets these lines from `write`."""
        for attribute, kind in kinds.items():
            self._kinds[attribute] = {**self._kinds.get(attribute, {}), "*": kind}
        for field, some in names.items():
            self._names[field] = list(dict.fromkeys([*self._names.get(field, ()), *some]))
        fix = Fix(
            text=f"{opening} put this in the service's settings file, with no heading or field twice. Or run the "
            f"`export`, which has the lines of all findings, where the service starts. Then restart. "
            f"That {LATER_ONLY}.",
            route="opentelemetry",
        )
        self._fixes.append((fix, sorted(names), kinds))
        return fix

    def write(self) -> None:
        """Give each fix its lines. A line replaces the one before it, so it holds all names of its field."""
        for fix, fields, kinds in self._fixes:
            tables = [f'[otlp_kinds.{toml_text(attribute)}]\n"*" = "{kind}"' for attribute, kind in kinds.items()]
            if lines := [f"{field} = [{', '.join(map(toml_text, self._names[field]))}]" for field in fields]:
                tables.append("\n".join(["[otlp_names]", *lines]))
            variables = {"otlp_kinds": self._kinds if kinds else {}, "otlp_names": self._names}
            fix.snippet = "\n\n".join(tables)
            fix.commands = [export_line(name, table) for name, table in variables.items() if table]
