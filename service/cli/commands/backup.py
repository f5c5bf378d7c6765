import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from canaryloop.phrases import counted, printable
from canaryloop.service.cli.commands.data_location import DataLocation
from canaryloop.service.cli.commands.flags import Config, DataDir, Json
from canaryloop.service.cli.console import progress_bar

if TYPE_CHECKING:
    from canaryloop.backup.archive import Manifest


def backup(location: DataLocation, file: Annotated[Path, Argument(metavar="FILE", help="A new file.")]) -> None:
    """Write all stored data to one file, whether or not the service is running."""
    from canaryloop.backup.operations import read_backup, save_backup
    from canaryloop.store.opening import connect_unmigrated

    with ExitStack() as stack, progress_bar("Backing up"):
        if store := location.open_store(stack, connect_unmigrated(location.settings, create=False)):
            source, content = location.store_name, read_backup(store, location.settings)
        else:
            remote = stack.enter_context(location.connect())
            source, content = remote.address, remote.backup()
        manifest = save_backup(stack.enter_context(closing(content)), file)
    sentence = f"Backed up {_events(manifest)} from {source} to {file}."
    print(_summary(manifest) if location.as_json else printable(sentence))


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

    location = DataLocation(config=config, data_dir=data_dir)
    with progress_bar("Restoring") as progress:
        manifest = restore_backup(file, location.settings, progress, other_key=other_key)
    sentence = f"Restored {_events(manifest)} to {location.store_name}, as of {manifest.taken:%F %T} UTC."
    print(_summary(manifest) if as_json else printable(sentence))


def _events(manifest: "Manifest") -> str:
    return counted(manifest.tables["events"].rows, "event")


def _summary(manifest: "Manifest") -> str:
    rows = {name: table.rows for name, table in sorted(manifest.tables.items())}
    return json.dumps({"format": manifest.format, "taken": manifest.taken.isoformat(), "rows": rows})
