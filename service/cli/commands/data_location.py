"""Chooses whether a command works on the stored data itself or asks a running service."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from canaryloop.errors import InputError
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.flags import DataDir, Text, text_flag
from canaryloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from canaryloop.store.database import Store


@dataclass(frozen=True)
class DataLocation(Service):
    """The flags of a command that works whether or not the service is running."""

    url: Annotated[Text, text_flag("--url", "URL", "Have the running service there do it.")] = None
    data_dir: DataDir = None

    @cached_property
    def settings(self) -> Settings:
        if self.url is not None and self.data_dir is not None:
            raise InputError("Give --url for a running service or --data-dir for a stopped one, not both.")
        settings = load_settings(self.config, data_dir=self.data_dir, url=self.url)
        if self.data_dir is not None and settings.clickhouse_url is not None:
            raise InputError(
                "The setting clickhouse_url names a server, so --data-dir would not be used. Leave one out."
            )
        return settings

    @property
    def store_name(self) -> str:
        return "the ClickHouse server" if self.settings.clickhouse_url else str(self.settings.data_dir)

    def open_store(self, stack: ExitStack, opening: "AbstractContextManager[Store]") -> "Store | None":
        """Open the store, or return None if the service must be asked: by flag, or for a missing or locked folder."""
        from canaryloop.store.lock import FolderHeldError

        settings = self.settings
        named = self.data_dir is not None or settings.clickhouse_url is not None
        if self.url is None and (named or ("url" not in settings.model_fields_set and settings.engine_dir.is_dir())):
            try:
                return stack.enter_context(opening)
            except FolderHeldError:
                if named:
                    raise
        return None
