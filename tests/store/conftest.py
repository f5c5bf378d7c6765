from uuid import uuid4

import pytest

from tests.clickhouse_front import running_clickhouse


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with running_clickhouse(tmp_path_factory.mktemp("front")) as running:
        yield running


@pytest.fixture
def url(front):
    """Of a database that does not exist yet."""
    return front.url(f"test_{uuid4().hex}")
