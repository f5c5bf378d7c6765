"""Defines the views that a query may read. Their columns are promised to users, whatever the tables come to hold."""

from clickhouse_connect.driver.binding import format_query_value, quote_identifier

from canaryloop.analysis.sessions.environments import Exclusions
from canaryloop.signals import SIGNALS
from canaryloop.store.database import Connection
from canaryloop.store.tombstones import SESSION

_TRAFFIC = "version, scenario, user_role, model, environment, attributes"
_SESSION_SIGNALS = ", ".join(each.column for each in SIGNALS)
# A failed tool call is kept only by session.
_TURN_SIGNALS = ", ".join(each.column for each in SIGNALS if each.key != "tool_error")

_COLUMNS = {
    "sessions": f"""
        agent, session_id, user_id, day, started, {_TRAFFIC}, versions, models, turn_count, outcome, completed,
        cost_usd, slowest_ms, steps, repeated_calls, called_tools, failed_tools, scores, {_SESSION_SIGNALS}
    """,
    "turns": f"""
        agent, session_id, turn_id, day, time, position, {_TRAFFIC}, latency_ms, cost_usd,
        input_tokens, cached_input_tokens, output_tokens, tool_names,
        arrayMap(kind -> toBool(kind != 0), stored.tool_errors) AS tool_failed,
        arrayResize(stored.tool_latencies_ms, length(tool_names)) AS tool_latencies_ms,
        scores, {_TURN_SIGNALS}
    """,
    "eval_result": """
        run_id, case_id, scenario, difficulty, is_correct, steps, cost, revision, result, passes, failures, tags,
        agent, version, started_at
    """,
}
VIEWS = tuple(_COLUMNS)


def create_views(connection: Connection, excluded: Exclusions) -> None:
    """Create the views in this connection alone, where they hide the tables of the same names for as long as it lasts.

    They leave out replaced and deleted rows, sessions that an erasure is removing, and the `excluded` environments.
    """
    database = quote_identifier(connection.value("SELECT currentDatabase()"))
    marks = f"{database}.marks WHERE cause = 'erasure'"
    # The first condition spares each row a hash while no erasure is under way.
    shown = f"((SELECT count() FROM {marks}) = 0 OR {SESSION} NOT IN (SELECT key FROM {marks}))"
    if excluded.pairs:
        # A bound parameter would become a parameter of the view.
        shown += f" AND (agent, environment) NOT IN {format_query_value(sorted(excluded.pairs))}"
    for name, columns in _COLUMNS.items():
        source = f"{database}.{name} AS stored" + ("" if name == "eval_result" else f" FINAL WHERE {shown}")
        connection.execute(f"CREATE TEMPORARY VIEW {name} AS SELECT {columns} FROM {source}")
