import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from canaryloop.errors import InputError
from canaryloop.service.commands.flags import Config, DataDir, Json
from canaryloop.service.console import counted, printable, progress_bar, tell

if TYPE_CHECKING:
    from collections.abc import Generator

    from canaryloop.settings import Settings
    from canaryloop.store.archive import Manifest


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The file to write, which must not exist.")],
    data_dir: DataDir = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Get it from the running service there.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write all stored data to one file, whether or not the service is running."""
    from canaryloop.streams.backup import save_backup

    if url is not None and data_dir is not None:
        raise InputError("Give --url for a running service or --data-dir for a stopped one, not both.")
    settings = _load(config, data_dir, url=url)
    with ExitStack() as stack, progress_bar("Backing up"):
        source, content = _source(stack, settings, data_dir, url)
        manifest = save_backup(stack.enter_context(closing(content)), file)
    print(_summary(manifest) if as_json else printable(f"Backed up {_events(manifest)} from {source} to {file}."))


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `canaryloop backup` wrote.")],
    data_dir: DataDir = None,
    other_key: Annotated[
        bool, Option("--other-key", help="Go on without the backup's redaction key. Placeholders will not match.")
    ] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Fill a new data folder or database from a backup. It overwrites nothing."""
    from canaryloop.streams.backup import restore_backup

    settings = _load(config, data_dir)
    with progress_bar("Restoring") as progress:
        manifest = restore_backup(file, settings, progress, other_key=other_key)
    sentence = f"Restored {_events(manifest)} to {_place(settings)}, as of {manifest.taken:%F %T} UTC."
    print(_summary(manifest) if as_json else printable(sentence))


def _load(config: Path | None, data_dir: Path | None, url: str | None = None) -> "Settings":
    from canaryloop.settings import load_settings

    settings = load_settings(config, data_dir=data_dir, url=url)
    if data_dir is not None and settings.clickhouse_url is not None:
        raise InputError("The setting clickhouse_url names a server, so --data-dir would not be used. Leave one out.")
    return settings


def _source(
    stack: ExitStack, settings: "Settings", data_dir: Path | None, url: str | None
) -> tuple[str, "Generator[bytes, None, None]"]:
    """With no flag, a folder that is missing or held leaves the service to ask."""
    from canaryloop.service.remote import reach_service
    from canaryloop.store.lock import FolderHeldError
    from canaryloop.store.opening import connect_unmigrated
    from canaryloop.streams.backup import read_backup

    named = data_dir is not None or settings.clickhouse_url is not None
    if url is None and (named or ("url" not in settings.model_fields_set and settings.engine_dir.is_dir())):
        try:
            store = stack.enter_context(connect_unmigrated(settings, create=False))
            return _place(settings), read_backup(store, settings)
        except FolderHeldError:
            if named:
                raise
    remote = stack.enter_context(reach_service(settings, on_retry=tell))
    return remote.address, remote.backup()


def _place(settings: "Settings") -> str:
    return "the ClickHouse server" if settings.clickhouse_url else str(settings.data_dir)


def _events(manifest: "Manifest") -> str:
    return counted(manifest.tables["events"].rows, "event")


def _summary(manifest: "Manifest") -> str:
    rows = {name: table.rows for name, table in sorted(manifest.tables.items())}
    return json.dumps({"format": manifest.format, "taken": manifest.taken.isoformat(), "rows": rows})
