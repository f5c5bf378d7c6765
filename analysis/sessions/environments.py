"""Tells test environments, such as staging, from real traffic, and finds those that an agent's results leave out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from canaryloop.settings import Settings
from canaryloop.store.database import Connection

ENVIRONMENT = "environment"
"""The attribute that names a turn's environment. It is also a column of `turns` and `sessions`."""

# The first condition is much the quicker, and spares most rows the second.
EXCLUDED = """(
    environment IN {excluded_environments:Array(String)}
    AND (agent, environment) IN arrayZip({excluded_agents:Array(String)}, {excluded_environments:Array(String)})
)"""
"""SQL for the rows of `turns` or `sessions` that some `Exclusions` leave out, given their `parameters`."""

# A name with one of these words has real users, whatever else it says: `prod-test-region`, `ab-test`.
_PRODUCTION_WORDS = ("prod", "production", "prd", "live", "canary", "ab", "a/b", "生产", "正式", "线上", "灰度")


@dataclass(frozen=True)
class Environments:
    """An agent's environments. The empty name stands for turns that have none."""

    counted: tuple[str, ...]
    excluded: tuple[str, ...] = ()


@dataclass(frozen=True)
class Exclusions:
    """The test environments that are left out, as pairs of an agent and an environment."""

    pairs: frozenset[tuple[str, str]] = frozenset()

    @property
    def parameters(self) -> dict[str, list[str]]:
        pairs = sorted(self.pairs)
        return {"excluded_agents": [pair[0] for pair in pairs], "excluded_environments": [pair[1] for pair in pairs]}


def is_test_environment(name: str, settings: Settings) -> bool:
    """Return whether the name holds one of the setting's names as whole words, and no other word for production."""
    rest, found = _any_of(settings.test_environments).subn(" ", _words(name))
    return found > 0 and not _any_of(_PRODUCTION_WORDS).search(rest)


def find_environments(connection: Connection, settings: Settings, agent: str) -> Environments:
    """Return the agent's environments. Its test environments are excluded if it has a turn from any other.

    All of the agent's history is read, since a span that holds only tests so far must not be judged on them.
    """
    # Without FINAL this is much quicker, and can only find too many.
    rows = connection.rows("SELECT DISTINCT environment FROM turns WHERE agent = {agent:String}", agent=agent)
    tests = _tests_among(rows, settings)
    others = sorted({name for (name,) in rows} - set(tests))
    if tests and others and _has_turn_outside(connection, agent, tests):
        return Environments(tuple(others), tuple(tests))
    return Environments(tuple(tests or others))


def find_exclusions(connection: Connection, settings: Settings) -> Exclusions:
    """Return what `find_environments` excludes, for all agents at once."""
    if not (tests := _tests_among(connection.rows("SELECT DISTINCT environment FROM turns"), settings)):
        return Exclusions()
    in_tests = "FROM turns WHERE environment IN {tests:Array(String)}"
    rows = connection.rows(f"SELECT agent, groupUniqArray(environment) {in_tests} GROUP BY agent", tests=tests)
    mixed = ((agent, names) for agent, names in rows if _has_turn_outside(connection, agent, tests))
    return Exclusions(frozenset((agent, name) for agent, names in mixed for name in names))


def _tests_among(rows: Sequence[Sequence[str]], settings: Settings) -> list[str]:
    return sorted(name for (name,) in rows if is_test_environment(name, settings))


def _has_turn_outside(connection: Connection, agent: str, names: list[str]) -> bool:
    sql = """
        SELECT 1 FROM turns FINAL
        WHERE agent = {agent:String} AND environment NOT IN {names:Array(String)}
        LIMIT 1
        SETTINGS max_threads = 1, max_block_size = 2048
    """
    return bool(connection.rows(sql, agent=agent, names=names))


def _words(name: str) -> str:
    """Return the name's words and numbers in lower case, with a space between each two."""
    return " ".join(re.findall(r"\d+|[a-z]+|[^\W\da-z_]+", name.casefold()))


@lru_cache(8)
def _any_of(names: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern for any of the names, the longest first. Chinese has no spaces, so it matches anywhere."""
    spellings = sorted(filter(None, map(_words, names)), key=len, reverse=True)
    patterns = [word if re.search(r"[\u3400-\u9fff]", word) else rf"\b{word}\b" for word in spellings]
    return re.compile("|".join(patterns) or "(?!)")
