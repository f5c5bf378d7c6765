"""Chooses the turns and sessions of an agent that count: those that match `where`, outside its test environments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from canaryloop.analysis.sessions.environments import ENVIRONMENT, Environments, find_environments
from canaryloop.analysis.sessions.where import ATTRIBUTE_PREFIX, COLUMNS
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_MOST_LISTED = 1000


@dataclass(frozen=True)
class TrafficFilter:
    """A condition on the rows of `turns` or `sessions`. With no arguments, every row meets it."""

    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    environments: Environments | None = None

    @property
    def excluded(self) -> tuple[str, ...]:
        """The test environments that do not count."""
        return self.environments.excluded if self.environments else ()

    @property
    def narrows(self) -> bool:
        """Whether some of the agent's rows may not count."""
        return bool(self.where or self.excluded)

    @property
    def sql(self) -> str:
        """The condition as SQL, which needs `parameters`."""
        terms = [f"{self.field_sql(name)} IN {{where_values_{n}:Array(String)}}" for n, name in enumerate(self.where)]
        return " AND ".join([*terms, self.environment_sql])

    @property
    def environment_sql(self) -> str:
        """The part of the condition that leaves test environments out."""
        # Naming those that count keeps out a test environment whose first turns are settled during a report.
        if self.environments and len(self.environments.counted) <= _MOST_LISTED:
            return "environment IN {environments:Array(String)}"
        return "environment NOT IN {environments:Array(String)}" if self.excluded else "true"

    @property
    def parameters(self) -> dict[str, Any]:
        counted = self.environments.counted if self.environments else ()
        parameters: dict[str, Any] = {"environments": list(counted if len(counted) <= _MOST_LISTED else self.excluded)}
        for number, (name, values) in enumerate(self.where.items()):
            parameters[f"where_field_{number}"] = name.removeprefix(ATTRIBUTE_PREFIX)
            parameters[f"where_values_{number}"] = list(values)
        return parameters

    def field_sql(self, name: str) -> str:
        """Return SQL for the value of one of the fields of `where`, which is empty on a row that has none."""
        if name in (*COLUMNS, ENVIRONMENT):
            return name
        return f"attributes[{{where_field_{list(self.where).index(name)}:String}}]"


ALL_TRAFFIC = TrafficFilter()


def choose_traffic(
    connection: Connection, settings: Settings, agent: str, where: Mapping[str, tuple[str, ...]] | None = None
) -> TrafficFilter:
    """Return the filter for an agent's results. A `where` that names environments gets those, tests or not."""
    where = where or {}
    return TrafficFilter(where, None if ENVIRONMENT in where else find_environments(connection, settings, agent))
