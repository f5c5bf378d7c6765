import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from canaryloop.settings import Settings
from canaryloop.store import opening
from tests import backends
from tests.engine import ENGINE
from tests.support import empty

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# Hundreds of tests start a process, and each would otherwise compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Set before any test module imports the name.
opening.connect_embedded = ENGINE.real_folder

REAL_DATA = Path(os.environ.get("REAL_DATA_DIR") or Path(__file__).parents[2] / "shared" / "data")


def pytest_runtest_setup(item):
    if backends.SERVER and item.path.name == "test_durability.py":
        pytest.skip("It reads the embedded engine's folder")


@pytest.fixture(autouse=True, scope="session")
def no_databases_left_behind():
    with backends.leftovers, closing(ENGINE):
        yield


@pytest.fixture(autouse=True, scope="module")
def databases_reused_by_the_next_module():
    yield
    ENGINE.forget_folders()


@pytest.fixture(autouse=True, scope="session")
def no_settings_from_outside():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CANARYLOOP_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def real_data():
    """Finds a public data set by name. They are not in the repository, so a test skips without them."""

    def find(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"{name} is not in the repository: set REAL_DATA_DIR to a folder that has it")
        return REAL_DATA / name

    return find


@pytest.fixture(scope="module")
def module_store(request):
    url = backends.SERVER and backends.database_url(request.path)
    with opening.open_store(Settings(clickhouse_url=url)) if url else ENGINE.scratch_store() as store:
        yield store


@pytest.fixture
def store(module_store):
    """An empty store. It stays open for the module, whose tests can then open no real data folder in this process."""
    empty(module_store)
    return module_store
