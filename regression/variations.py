"""Makes other wordings of a question from templates with slots."""

import math
import random
import re
from collections.abc import Mapping, Sequence

from canaryloop.errors import InputError

_PIECE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def read_slots(given: Sequence[str]) -> dict[str, list[str]]:
    """Parse slots given as `name=one|other`. Full-width `＝` and `｜` work too, and `\\|` is a literal bar."""
    slots: dict[str, list[str]] = {}
    for slot in given:
        if not (parts := re.fullmatch(r"\s*(\w+)\s*[=＝](.*)", slot, re.DOTALL)):
            raise InputError(f"The slot {slot!r} should look like 'when=last month|in August'.")
        values = [value.strip().replace(r"\|", "|") for value in re.split(r"(?<!\\)[|｜]", parts[2])]
        slots[parts[1]] = list(dict.fromkeys([*slots.get(parts[1], []), *values]))
    return slots


def expand(templates: Sequence[str], slots: Mapping[str, Sequence[str]], limit: int) -> tuple[list[str], int]:
    """Return up to `limit` wordings and the number that are possible. The pick is fixed, and even across templates."""
    names = {template: _slot_names(template, slots) for template in templates}
    if unused := [name for name in slots if not any(name in used for used in names.values())]:
        raise InputError(f"No template has the slot {{{unused[0]}}}.")
    sizes = {template: math.prod(len(slots[name]) for name in used) for template, used in names.items()}
    picks = []
    for template, size in sizes.items():
        numbers = random.Random(template).sample(range(min(size, 2**62)), min(size, limit))
        picks += [(rank, template, number) for rank, number in enumerate(numbers)]
    taken = sorted(picks, key=lambda pick: pick[0])[:limit]
    taken.sort(key=lambda pick: (templates.index(pick[1]), pick[2]))
    wordings = [_fill(template, names[template], slots, number) for _, template, number in taken]
    return list(dict.fromkeys(filter(None, wordings))), sum(sizes.values())


def _slot_names(template: str, slots: Mapping[str, Sequence[str]]) -> list[str]:
    names = []
    for piece in _PIECE.finditer(template):
        if piece[0] in ("{", "}"):
            raise InputError(f"The template {template!r} has a lone brace. Double one that is meant as text.")
        if piece[1] is not None:
            if (name := piece[1].strip()) not in slots:
                raise InputError(f"The slot {piece[0]} has no values. Give them as --slot '{name}=one|other'.")
            names.append(name)
    return list(dict.fromkeys(names))


def _fill(template: str, names: list[str], slots: Mapping[str, Sequence[str]], number: int) -> str:
    values = {}
    for name in reversed(names):
        number, place = divmod(number, len(slots[name]))
        values[name] = slots[name][place]
    text = _PIECE.sub(lambda piece: values[piece[1].strip()] if piece[1] else piece[0][0], template)
    # An empty value leaves its two spaces side by side.
    return (re.sub(" +", " ", text) if "" in values.values() else text).strip()
