"""Fixtures for in-process tests that look at the files of a data folder. A module imports those that it uses."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest

from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.engine import ENGINE


@pytest.fixture(scope="module")
def real_folders():
    """Make `local_service` and `invoke` open real data folders, one at a time."""
    with patch.object(ENGINE, "standing_in", nullcontext):
        yield


@pytest.fixture(scope="module")
def module_store(request, tmp_path_factory):
    """Give the `store` fixture a data folder that holds no other test's database."""
    url = backends.SERVER and backends.database_url(request.path)
    with open_store(Settings(clickhouse_url=url, data_dir=tmp_path_factory.mktemp("data"))) as store:
        yield store
