"""Backs up and restores the tables, together with the redaction key that their placeholders depend on."""

import hashlib
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path

from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.backup.archive import Archive, Manifest, Table, open_archive, pack
from canaryloop.backup.restoring import restoring
from canaryloop.backup.snapshot import read_blocks, stored_tables
from canaryloop.errors import ConflictError, InputError, NotFoundError, file_errors
from canaryloop.ingest.redaction import KEY_FILE, key_in
from canaryloop.review.queue.items import sum_up_items
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.migrate import stored_format
from canaryloop.store.opening import connect_unmigrated
from canaryloop.store.private_files import private_file


def read_backup(store: Store, settings: Settings) -> Generator[bytes, None, None]:
    """Yield a backup in chunks. It has every write that was done before the first chunk was asked for.

    The generator holds a connection, so close it. Of a key from the settings, only the fingerprint goes in.
    """
    key = _key(settings)
    with store.connection() as connection:
        if not (version := stored_format(connection)):
            raise NotFoundError("There is nothing to back up: canaryloop has never used this data folder or database.")
        tables = stored_tables(connection)
        manifest = Manifest(
            format=version,
            taken=connection.now(),
            tables={name: Table(columns=columns) for name, columns in tables.items()},
            key_fingerprint=_fingerprint(key) if key else None,
        )
        with closing(read_blocks(connection, tables)) as blocks:
            yield from pack(manifest, blocks, {KEY_FILE: key} if key and not settings.redaction_key else {})


def save_backup(content: Iterable[bytes], path: Path) -> Manifest:
    """Write a backup to a new file, which gets its name only once it has been read back whole."""
    if path.exists():
        raise ConflictError(f"{path} exists, and a backup overwrites nothing. Choose another name.")
    with file_errors(path, "written"), private_file(path) as unfinished:
        with unfinished.open("wb") as file:
            file.writelines(content)
        with open_archive(unfinished, "What was received") as archive:
            return archive.manifest


def restore_backup(
    path: Path, settings: Settings, progress: Callable[[int, int], None] = lambda *_: None, *, other_key: bool = False
) -> Manifest:
    """Restore a backup into an unused database. `other_key` allows a redaction key that is not the backup's."""
    with open_archive(path) as archive:
        key = _key(settings)
        carried = archive.read(KEY_FILE) if _takes_key(archive, settings, key) else None
        if not other_key:
            _check_key(archive, carried or key)
        with connect_unmigrated(settings, create=True) as store, restoring(store, archive, progress) as connection:
            # No job finishes a split that the backup caught half done.
            with closing(Workspace(connection, settings)) as workspace:
                sum_up_items(workspace, "SELECT group_id FROM splits")
            if carried:
                with private_file(settings.data_dir / KEY_FILE) as file:
                    file.write_bytes(carried + b"\n")
        return archive.manifest


def _key(settings: Settings) -> bytes | None:
    """Return the redaction key that a service with these settings would find, or None."""
    if settings.redaction_key:
        return settings.redaction_key.get_secret_value().encode()
    path = settings.data_dir / KEY_FILE
    return None if settings.clickhouse_url or not path.exists() else key_in(path)


def _takes_key(archive: Archive, settings: Settings, key: bytes | None) -> bool:
    return key is None and settings.clickhouse_url is None and KEY_FILE in archive.manifest.files


def _check_key(archive: Archive, key: bytes | None) -> None:
    if archive.manifest.key_fingerprint in (None, key and _fingerprint(key)):
        return
    source = f"the file {KEY_FILE} in the backup" if KEY_FILE in archive.manifest.files else "the original's settings"
    raise InputError(
        f"The backup was made with a redaction key, and {'another' if key else 'none'} is set here, so placeholders "
        f"would not match. Set redaction_key from {source}, or give --other-key. Nothing was changed."
    )


def _fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"canaryloop backup " + key).hexdigest()[:16]
