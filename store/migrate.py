"""Applies the numbered SQL migrations. The highest number applied is the stored format's version.

ClickHouse has no transactions around DDL, and processes that start together take no lock. So every statement of a
migration must be safe to run twice, at the same time as itself, and after any later statement.
"""

from importlib.resources import files

from canaryloop.errors import ConflictError
from canaryloop.store.database import Connection

_MIGRATIONS = {
    int(script.name.partition("_")[0]): script
    for script in files("canaryloop.store").joinpath("migrations").iterdir()
    if script.name.endswith(".sql")
}
FORMAT_VERSION = max(_MIGRATIONS)
# This table exists from before a restore's first write until after its last.
UNFINISHED_RESTORE = "unfinished_restore"

_APPLIED = "SELECT max(version) FROM migrations"
_CREATE_MIGRATIONS = """
    CREATE TABLE IF NOT EXISTS migrations (version UInt32, applied DateTime64(6, 'UTC') DEFAULT now64(6))
    ENGINE = ReplacingMergeTree
    ORDER BY version
    SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
"""


def migrate(connection: Connection) -> None:
    """Bring the database to FORMAT_VERSION. One that is newer or half restored is refused untouched."""
    stored_format(connection)
    apply_migrations(connection, FORMAT_VERSION)


def stored_format(connection: Connection) -> int:
    """Return the database's format, or 0 if it is unused. Raise ConflictError if this release must not read it."""
    if connection.value(f"EXISTS TABLE {UNFINISHED_RESTORE}"):
        raise ConflictError(
            "A restore into this data folder or database is under way or did not finish, so its data is incomplete. "
            "Wait for it, or run `canaryloop restore` again."
        )
    stored = int(connection.value("EXISTS TABLE migrations") and connection.value(_APPLIED))
    check_format("The data", stored)
    return stored


def check_format(subject: str, version: int) -> None:
    """Raise ConflictError for a format that is newer than this release's. `subject` begins the message."""
    if version > FORMAT_VERSION:
        raise ConflictError(
            f"{subject} is in format {version}, and this canaryloop reads formats up to {FORMAT_VERSION}. "
            "A newer release wrote it: upgrade canaryloop. Nothing was changed."
        )


def apply_migrations(connection: Connection, up_to: int) -> None:
    connection.execute(_CREATE_MIGRATIONS)
    for version in range(connection.value(_APPLIED) + 1, up_to + 1):
        for statement in filter(str.strip, _MIGRATIONS[version].read_text(encoding="utf-8").split(";\n")):
            connection.execute(statement)
        connection.execute("INSERT INTO migrations (version) SELECT {version:UInt32}", version=version)
