from contextlib import closing
from uuid import uuid4

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests import backends
from tests.clickhouse_front import running_clickhouse
from tests.kafka.broker import missing_programs, running_broker
from tests.kafka.cluster import Cluster
from tests.service.running import wait_until
from tests.support import need


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need(not missing_programs(), "Kafka needs Java 17 and Maven")
    with running_broker(tmp_path_factory.mktemp("kafka"), secure=True) as running:
        with closing(KafkaAdminClient(bootstrap_servers=running.address())) as admin:
            wait_until(lambda: _coordinates_groups(admin))
        yield running


def _coordinates_groups(admin):
    """A new broker starts to only after it has been asked."""
    try:
        return admin.list_group_offsets({"any": None})
    except KafkaError:
        return None


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture
def cluster(tmp_path, broker, clickhouse):
    url = backends.database_url(tmp_path) if backends.SERVER else clickhouse.url(f"test_{uuid4().hex}")
    with Cluster(tmp_path, broker, url) as running:
        yield running
