"""Chooses whether a command works on the stored data itself or asks a running service."""

from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from canaryloop.errors import InputError

if TYPE_CHECKING:
    from canaryloop.settings import Settings
    from canaryloop.store.database import Store


def settings_for(config: Path | None, data_dir: Path | None, url: str | None = None) -> "Settings":
    from canaryloop.settings import load_settings

    if url is not None and data_dir is not None:
        raise InputError("Give --url for a running service or --data-dir for a stopped one, not both.")
    settings = load_settings(config, data_dir=data_dir, url=url)
    if data_dir is not None and settings.clickhouse_url is not None:
        raise InputError("The setting clickhouse_url names a server, so --data-dir would not be used. Leave one out.")
    return settings


def open_local_store(
    stack: ExitStack,
    settings: "Settings",
    data_dir: Path | None,
    url: str | None,
    opening: "AbstractContextManager[Store]",
) -> "Store | None":
    """Open the store, or return None if the service must be asked: by flag, or for a missing or locked folder."""
    from canaryloop.store.lock import FolderHeldError

    named = data_dir is not None or settings.clickhouse_url is not None
    if url is None and (named or ("url" not in settings.model_fields_set and settings.engine_dir.is_dir())):
        try:
            return stack.enter_context(opening)
        except FolderHeldError:
            if named:
                raise
    return None


def describe_location(settings: "Settings") -> str:
    return "the ClickHouse server" if settings.clickhouse_url else str(settings.data_dir)
