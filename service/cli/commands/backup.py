import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from canaryloop.plurals import counted
from canaryloop.service.cli.commands.data_location import describe_location, open_local_store, settings_for
from canaryloop.service.cli.commands.flags import Config, DataDir, Json
from canaryloop.service.cli.console import printable, progress_bar, tell

if TYPE_CHECKING:
    from collections.abc import Generator

    from canaryloop.backup.archive import Manifest
    from canaryloop.settings import Settings


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The file to write, which must not exist.")],
    data_dir: DataDir = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Get it from the running service there.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Write all stored data to one file, whether or not the service is running."""
    from canaryloop.backup.operations import save_backup

    settings = settings_for(config, data_dir, url)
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
    from canaryloop.backup.operations import restore_backup

    settings = settings_for(config, data_dir)
    with progress_bar("Restoring") as progress:
        manifest = restore_backup(file, settings, progress, other_key=other_key)
    sentence = f"Restored {_events(manifest)} to {describe_location(settings)}, as of {manifest.taken:%F %T} UTC."
    print(_summary(manifest) if as_json else printable(sentence))


def _source(
    stack: ExitStack, settings: "Settings", data_dir: Path | None, url: str | None
) -> tuple[str, "Generator[bytes, None, None]"]:
    from canaryloop.backup.operations import read_backup
    from canaryloop.service.cli.remote import reach_service
    from canaryloop.store.opening import connect_unmigrated

    if store := open_local_store(stack, settings, data_dir, url, connect_unmigrated(settings, create=False)):
        return describe_location(settings), read_backup(store, settings)
    remote = stack.enter_context(reach_service(settings, on_retry=tell))
    return remote.address, remote.backup()


def _events(manifest: "Manifest") -> str:
    return counted(manifest.tables["events"].rows, "event")


def _summary(manifest: "Manifest") -> str:
    rows = {name: table.rows for name, table in sorted(manifest.tables.items())}
    return json.dumps({"format": manifest.format, "taken": manifest.taken.isoformat(), "rows": rows})
