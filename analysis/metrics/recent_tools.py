"""Counts each version's recent calls and failures by tool, for a bounded number of tools."""

from collections import defaultdict
from datetime import datetime

from pydantic import BaseModel, Field

from canaryloop.analysis.metrics.recent import WINDOWS
from canaryloop.analysis.sessions.environments import EXCLUDED, Exclusions
from canaryloop.store.database import Connection

MOST_TOOLS = 20
OTHER_TOOLS = "(other)"
_LONGEST_NAME = 200
_NOW = "{now:DateTime64(6, 'UTC')}"
_CALLS = ", ".join(f"countIf(time > {_NOW} - {int(span.total_seconds())})" for span in WINDOWS.values())
_FAILURES = _CALLS.replace("countIf(", "countIf(tool_error != 0 AND ")

# Half of the places go to the tools that failed most, so that a rare tool which always fails keeps its name.
_COUNTS = f"""
    SELECT agent, version, if(place <= {MOST_TOOLS}, tool, '{OTHER_TOOLS}') AS name,
        sumForEach(each_version.2), sumForEach(each_version.3)
    FROM (
        SELECT *, row_number() OVER (PARTITION BY agent ORDER BY fails_most DESC, all_calls DESC, tool) AS place
        FROM (
            SELECT *, all_failures > 0 AND {MOST_TOOLS // 2} >= row_number() OVER (
                PARTITION BY agent ORDER BY all_failures DESC, tool
            ) AS fails_most
            FROM (
                SELECT agent, tool, groupArray((version, calls, failures)) AS versions,
                    sum(arrayMax(calls)) AS all_calls, sum(arrayMax(failures)) AS all_failures
                FROM (
                    SELECT agent, version, if(lengthUTF8(called) > {_LONGEST_NAME}, '{OTHER_TOOLS}', called) AS tool,
                        [{_CALLS}] AS calls, [{_FAILURES}] AS failures
                    FROM turns FINAL
                    ARRAY JOIN tool_names AS called, tool_errors AS tool_error
                    WHERE agent IN {{agents:Array(String)}} AND day >= toDate({_NOW} - {{longest:UInt32}})
                        AND time > {_NOW} - {{longest:UInt32}} AND time <= {_NOW} AND NOT {EXCLUDED}
                    GROUP BY agent, version, called
                )
                WHERE (agent, version) IN arrayZip({{agents:Array(String)}}, {{versions:Array(String)}})
                GROUP BY agent, tool
            )
        )
    )
    ARRAY JOIN versions AS each_version
    GROUP BY agent, each_version.1 AS version, name
    ORDER BY agent, version, name
"""


class ToolCalls(BaseModel):
    version: str
    window: str
    tool: str = Field(description=f"Beyond an agent's {MOST_TOOLS} tools, the rest are `{OTHER_TOOLS}`.")
    calls: int
    failures: int


def measure_tools(
    connection: Connection, versions: dict[str, list[str]], now: datetime, excluded: Exclusions
) -> dict[str, list[ToolCalls]]:
    """Return the calls of these versions of each agent. A tool has no entry in a window in which it was not called."""
    pairs = [(agent, version) for agent, names in versions.items() for version in names]
    if not pairs:
        return {}
    rows = connection.rows(
        _COUNTS,
        agents=[agent for agent, _ in pairs],
        versions=[version for _, version in pairs],
        now=now,
        longest=int(max(WINDOWS.values()).total_seconds()),
        **excluded.parameters,
    )
    found: dict[str, list[ToolCalls]] = defaultdict(list)
    for agent, version, tool, *counts in rows:
        for window, calls, failures in zip(WINDOWS, *counts, strict=True):
            if calls:
                found[agent].append(
                    ToolCalls(version=version, window=window, tool=tool, calls=calls, failures=failures)
                )
    return found
