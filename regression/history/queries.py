"""Runs SQL on `eval_result` in a scratch database, since the service's embedded one admits no second process."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clickhouse_connect.driver.exceptions import ClickHouseError

from canaryloop.analysis.sql.failures import describe_query_error
from canaryloop.errors import InputError
from canaryloop.regression.history.repository import save_run
from canaryloop.regression.runs.models import Run
from canaryloop.store.opening import single_use_store


def query_runs(
    runs: Iterable[Run], sql: str, parameters: Mapping[str, str]
) -> tuple[Sequence[str], Sequence[Sequence[Any]]]:
    """Return the column names and the rows of a query over these runs."""
    with single_use_store() as store:
        for run in runs:
            save_run(store, run)
        with store.connection() as connection:
            try:
                result = connection.client.query(sql.strip().rstrip(";"), dict(parameters))
                return result.column_names, result.result_rows
            except ClickHouseError as error:
                raise InputError(describe_query_error(error)) from None
