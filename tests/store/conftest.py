from uuid import uuid4

import pytest

from tests.clickhouse_server import running_clickhouse


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture
def url(clickhouse):
    """Of a database that does not exist yet."""
    return clickhouse.url(f"test_{uuid4().hex}")
