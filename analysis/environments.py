"""Tells test environments, such as staging, from real traffic, and finds those that an agent's results leave out."""

import re
from dataclasses import dataclass
from functools import lru_cache

from canaryloop.settings import Settings
from canaryloop.store.database import Connection

ENVIRONMENT = "environment"
ENVIRONMENT_SQL = "attributes['environment']"

# A name with one of these words has real users, whatever else it says: `prod-test-region`, `ab-test`.
_PRODUCTION_WORDS = ("prod", "production", "prd", "live", "canary", "ab", "a/b", "生产", "正式", "线上", "灰度")


@dataclass(frozen=True)
class Environments:
    """An agent's environments. The empty name stands for turns that have none."""

    counted: tuple[str, ...]
    excluded: tuple[str, ...] = ()


def is_test_environment(name: str, settings: Settings) -> bool:
    """Return whether the name holds one of the setting's names as whole words, and no other word for production."""
    rest, found = _any_of(settings.test_environments).subn(" ", _words(name))
    return found > 0 and not _any_of(_PRODUCTION_WORDS).search(rest)


def find_environments(connection: Connection, settings: Settings, agent: str) -> Environments:
    """Return the agent's environments. Its test environments are left out if it has a turn from any other.

    All of its history is asked, since a span that holds only tests so far must not be judged on them.
    """
    # Without FINAL this is much quicker, and can only find too many.
    rows = connection.rows(f"SELECT DISTINCT {ENVIRONMENT_SQL} FROM turns WHERE agent = {{agent:String}}", agent=agent)
    names = sorted(name for (name,) in rows)
    tests = tuple(name for name in names if is_test_environment(name, settings))
    others = tuple(sorted(set(names) - set(tests)))
    if tests and others and _has_turn_outside(connection, agent, list(tests)):
        return Environments(others, tests)
    return Environments(tests or others)


def _has_turn_outside(connection: Connection, agent: str, names: list[str]) -> bool:
    outside = f"agent = {{agent:String}} AND {ENVIRONMENT_SQL} NOT IN {{names:Array(String)}}"
    return bool(connection.rows(f"SELECT 1 FROM turns FINAL WHERE {outside} LIMIT 1", agent=agent, names=names))


def _words(name: str) -> str:
    """Return the name's words and numbers in lower case, with a space between each two."""
    return " ".join(re.findall(r"\d+|[a-z]+|[^\W\da-z_]+", name.casefold()))


@lru_cache(8)
def _any_of(names: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for any of the names, the longest first. Chinese has no spaces, so it matches anywhere."""
    spellings = sorted(filter(None, map(_words, names)), key=len, reverse=True)
    patterns = [word if re.search(r"[\u3400-\u9fff]", word) else rf"\b{word}\b" for word in spellings]
    return re.compile("|".join(patterns) or "(?!)")
