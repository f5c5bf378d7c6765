"""Sorts error messages into kinds. Two messages are of one kind if they differ only in numbers, ids and quoted values.

A kind is stored as a hash, so the settled tables hold no text that retention would have to expire. The column
`events.error_kinds` has the same rule as its default, so a change here takes a migration.
"""

_LONGEST_READ = 300
# A placeholder of redaction, a quoted value, or a word with a digit in it. An apostrophe within a word opens nothing.
# Double quotes are left alone, since in an error that is JSON they hold the message itself.
_VARYING = "|".join(
    [
        r"\[[a-z_]+_[a-z]{12}\]",
        r"\B'[^']*'\B",
        "“[^”]*”|「[^」]*」|`[^`]*`",
        r"[A-Za-z_-]*[0-9](?:[A-Za-z0-9_.:,-]*[A-Za-z0-9])?",
    ]
)
_AS_LITERAL = _VARYING.replace("\\", "\\\\").replace("'", "\\'")


def error_pattern(message: str) -> str:
    """Return SQL for the text of the SQL `message` with `#` in the place of whatever varies."""
    return f"replaceRegexpAll(substringUTF8({message}, 1, {_LONGEST_READ}), '{_AS_LITERAL}', '#')"


def error_kind(message: str) -> str:
    """Return SQL for the kind of the SQL `message`, which is 0 if the message is empty."""
    return f"if({message} = '', 0, cityHash64({error_pattern(message)}))"


def kind_text(kind: int) -> str:
    """Return a kind as the filter `error_kind` takes it."""
    return f"{kind:016x}"
