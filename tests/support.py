"""What tests of several folders share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CANARYLOOP = str(Path(sys.executable).with_name("canaryloop"))


def need(present, reason):
    """Skip the test for want of a tool. With CI=true, fail it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def rows(store, sql):
    with store.connection() as connection:
        return [tuple(row) for row in connection.rows(sql)]


def empty(store):
    with store.connection() as connection:
        used = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
        for (table,) in connection.rows(used):
            if table != "migrations":
                connection.execute("TRUNCATE TABLE {table:Identifier}", table=table)


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1. Its key lies beside it, with the suffix `.key`."""
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    files = f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    subprocess.run([*command.split(), *files.split()], cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"
