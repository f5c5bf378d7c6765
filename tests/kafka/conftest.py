from contextlib import closing
from itertools import cycle

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests import backends
from tests.clickhouse_server import running_clickhouse
from tests.kafka.broker import missing_programs, running_broker
from tests.kafka.cluster import Cluster
from tests.service.running import wait_until
from tests.support import empty, need

# The optimising compiler would cost more processor time than it saves in these minutes.
_SHORT_LIVED = ["-XX:TieredStopAtLevel=1"]


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need(not missing_programs(), "Kafka needs Java 17 and Maven")
    with running_broker(tmp_path_factory.mktemp("kafka"), secure=True, java_options=_SHORT_LIVED) as running:
        with closing(KafkaAdminClient(bootstrap_servers=running.address())) as admin:
            wait_until(lambda: _coordinates_groups(admin), 90, 0.1)
        yield running


def _coordinates_groups(admin):
    """A new broker coordinates groups only after it has been asked to."""
    try:
        return admin.list_group_offsets({"any": None})
    except KafkaError:
        return None


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture(scope="session")
def databases(clickhouse):
    """Two are used in turn, so that a statement of a killed process has ended before its database is emptied."""
    names = ("test_odd", "test_even")
    return cycle([backends.database_url(name) if backends.SERVER else clickhouse.url(name) for name in names])


@pytest.fixture
def cluster(tmp_path, broker, databases):
    with Cluster(tmp_path, broker, next(databases)) as running:
        empty(running.store)
        yield running
