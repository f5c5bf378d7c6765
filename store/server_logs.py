"""Keeps canaryloop's statements out of a server's log tables, which would grow all day and keep erased ids."""

from canaryloop.store.database import Connection

# At 0, each keeps a session's statements out of one log. The logs of threads and views follow `log_queries`.
_LOG_SETTINGS = [
    "log_queries",
    "log_processors_profiles",
    "query_metric_log_interval",
    "opentelemetry_start_trace_probability",
]
_MAY_BE_ZERO = """
    SELECT name FROM system.settings
    WHERE name IN {names:Array(String)} AND (
        value = '0' OR (NOT readonly AND ifNull(min, '0') = '0' AND NOT has(disallowed_values, '0'))
    )
"""


def stop_logging(connection: Connection) -> bool:
    """Turn off those logs of a connection that the user's profile allows, and return whether the query log is one."""
    allowed = {name for (name,) in connection.rows(_MAY_BE_ZERO, names=_LOG_SETTINGS)}
    for name in allowed:
        connection.client.set_client_setting(name, 0)
    return "log_queries" in allowed
