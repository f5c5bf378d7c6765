from uuid import uuid4

import pytest

from tests import backends
from tests.clickhouse_front import running_clickhouse
from tests.kafka.broker import missing_programs, running_broker
from tests.kafka.cluster import Cluster
from tests.support import need


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need(not missing_programs(), "Kafka needs Java 17 and Maven")
    with running_broker(tmp_path_factory.mktemp("kafka"), secure=True) as running:
        yield running


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture
def cluster(tmp_path, broker, clickhouse):
    url = backends.database_url(tmp_path) if backends.SERVER else clickhouse.url(f"test_{uuid4().hex}")
    with Cluster(tmp_path, broker, url) as running:
        yield running
