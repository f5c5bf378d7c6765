"""Finds the sessions whose current questions or answers have a text, in any letter case and character width."""

import unicodedata
from collections import defaultdict
from functools import cache

from canaryloop.analysis.sessions.settling.history import MOST_TURNS

# The no-break space, the ideographic space, and Unicode's block of half-width and full-width forms.
_OTHER_WIDTHS = (0xA0, 0x3000, *range(0xFF01, 0xFFEF))

# A session's later turns are filed under their own days. Its `last_turn_time` tells nothing of turns past MOST_TURNS.
_LAST_DAY = f"if(turn_count < {MOST_TURNS}, toDate(last_turn_time), toDate('2149-01-01'))"


def has_text(days: str, narrowed: str) -> str:
    """Return SQL for the rows of `sessions` with the text whose `search_pattern` is the parameter `pattern`.

    `days` is SQL for the agent and for the days up to the parameter `last_day` on which the sessions began.
    `narrowed` is any further condition on `session_id`.
    """
    running_on = f"FROM sessions WHERE {days} AND {_LAST_DAY} > {{last_day:Date}}"
    found = f"""
        SELECT day, session_id, content
        FROM texts
        WHERE (
            {days}
            OR agent = {{agent:String}} AND day > {{last_day:Date}} AND day <= (SELECT max({_LAST_DAY}) {running_on})
                AND session_id IN (SELECT session_id {running_on})
        ) AND {narrowed}
            AND (multiMatchAny(question, [{{pattern:String}}]) OR multiMatchAny(answer, [{{pattern:String}}]))
    """
    # `texts` also has the revisions that were replaced.
    return f"""session_id IN (
        SELECT session_id FROM turns FINAL
        WHERE agent = {{agent:String}} AND day >= {{first_day:Date}} AND (day, session_id, content) IN ({found})
            AND day <= greatest({{last_day:Date}}, (SELECT max({_LAST_DAY}) {running_on}))
    )"""


def search_pattern(text: str) -> str:
    """Return a regular expression for the text. ASCII characters are given by number, so none is an operator."""
    return "".join(f"[{''.join(map(_escaped, sorted(_forms(character))))}]" for character in text)


def _escaped(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else character


def _forms(character: str) -> set[str]:
    """Return the character in each letter case and each width."""
    usual = unicodedata.normalize("NFKC", character) if ord(character) in _OTHER_WIDTHS else character
    cases = {form for form in (character, usual, usual.lower(), usual.upper(), usual.upper().lower()) if len(form) == 1}
    return cases.union(*(_by_usual_width().get(form, ()) for form in cases))


@cache
def _by_usual_width() -> dict[str, list[str]]:
    forms = defaultdict(list)
    for character in map(chr, _OTHER_WIDTHS):
        forms[unicodedata.normalize("NFKC", character)].append(character)
    return dict(forms)
