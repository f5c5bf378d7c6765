"""What tests of several folders share."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
CANARYLOOP = str(Path(sys.executable).with_name("canaryloop"))


def empty(store):
    with store.connection() as connection:
        used = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
        for (table,) in connection.rows(used):
            if table != "migrations":
                connection.execute("TRUNCATE TABLE {table:Identifier}", table=table)
