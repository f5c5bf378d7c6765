import pytest

from canaryloop.store import mutations
from tests.retention.scene import folder_of
from tests.review.conftest import office

__all__ = ["office"]


@pytest.fixture
def disk(store):
    """The store's folder. Removals wait for their old files to go only in a test that looks at files."""
    return folder_of(store)


@pytest.fixture(autouse=True)
def no_wait_for_files(request, monkeypatch):
    if not {"disk", "real_folders"} & set(request.fixturenames):
        monkeypatch.setattr(mutations, "_LONGEST_WAIT_SECONDS", 0)
