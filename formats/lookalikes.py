"""Finds agents and versions whose names differ only in letter case or width, and so are counted apart by mistake."""

from collections.abc import Iterable, Mapping

from canaryloop.formats.names import quote, without_case_or_width

_MOST_NOTES = 10
_MOST_NAMES = 5


def lookalike_notes(versions_by_agent: Mapping[str, Iterable[str]]) -> list[str]:
    """Return a sentence for each group of such agents, and for each group of one agent's versions."""
    subjects = [f"The agents {names}" for names in _groups(versions_by_agent)]
    for agent in sorted(versions_by_agent):
        subjects += [f"The versions {names} of {quote(agent)}" for names in _groups(versions_by_agent[agent])]
    return [
        f"{subject} differ only in letter case or width, and are counted apart. If they are one, spell them alike."
        for subject in subjects[:_MOST_NOTES]
    ]


def _groups(names: Iterable[str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        groups.setdefault(without_case_or_width(name), []).append(name)
    return [" and ".join(map(quote, group[:_MOST_NAMES])) for group in groups.values() if len(group) > 1]
