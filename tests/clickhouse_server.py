"""ClickHouse's own HTTP handler, users and grants, in a process of its own on loopback.

The chdb-core wheel holds clickhouse-local, which reads `config.xml` from its working folder and can listen for HTTP.
Unlike a server it has no TLS and no replication, and its `serverUUID()` is all zeros.
"""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.server import Server
from tests.support import ROOT

USER, PASSWORD = "canaryloop", "s3cret/p@ss word"

_CONFIG = """<clickhouse>
    <listen_host>127.0.0.1</listen_host>
    <http_port>{port}</http_port>
    <users_config>users.xml</users_config>
    <send_crash_reports><enabled>false</enabled></send_crash_reports>
    {more}
</clickhouse>"""
# clickhouse-local itself signs in as `default`, with no password.
_USERS = """<clickhouse>
    <profiles><default/><ours>{profile}</ours></profiles>
    <users>
        <default><password/><profile>default</profile></default>
        <{user}><password>{password}</password><profile>ours</profile><grants>{grants}</grants></{user}>
    </users>
</clickhouse>"""
_PROGRAM = """
import os, signal, sys, threading
import chdb

def end_with_parent(pipe):
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGKILL)

# The pipe closes when the parent ends, however it ends. clickhouse-local would read standard input as a table.
threading.Thread(target=end_with_parent, args=[os.dup(0)], daemon=True).start()
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.chdir(sys.argv[1])
# It listens only while a query runs. The format becomes the default of every request.
chdb._chdb.query('''
    SYSTEM START LISTEN HTTP;
    SELECT getServerPort('http_port') INTO OUTFILE 'port';
    SELECT sum(sleepEachRow(1)) FROM system.numbers SETTINGS max_block_size = 1
''', "TabSeparated", path=os.path.abspath("data"))
"""


def documented_grants():
    """Return the GRANT statements of the manual, without their grantee."""
    manual = (ROOT / "docs/operating/clickhouse.md").read_text()
    return re.findall(rf"^(GRANT .*) TO {USER};$", manual, re.MULTILINE)


class RunningClickHouse:
    """A server whose user has `grants`, by default the manual's.

    A grant on the database `canaryloop` also holds for those whose names begin with `test_` or `canaryloop_test_`.
    `profile` is the XML of the user's settings and constraints, and `config` is more XML for the server.
    """

    def __init__(self, folder, grants=None, profile="", config=""):
        self.folder, self.port, self.process, self._config = Path(folder), 0, None, config
        self.folder.mkdir(parents=True, exist_ok=True)
        statements = dict.fromkeys(
            f"<query>{grant.replace(' ON canaryloop.*', f' ON {databases}.*')}</query>"
            for grant in grants or documented_grants()
            for databases in ("canaryloop", "test_*", "canaryloop_test_*")
        )
        users = _USERS.format(user=USER, password=PASSWORD, profile=profile, grants="".join(statements))
        (self.folder / "users.xml").write_text(users)

    def url(self, database="canaryloop", password=PASSWORD, port=None):
        """Return the URL for canaryloop's user. `port` is that of a relay to go through."""
        secret = "" if password is None else ":" + quote(password, safe="")
        return f"http://{USER}{secret}@127.0.0.1:{port or self.port}/{database}"

    @contextmanager
    def administrator(self):
        """Lend a connection of a user who has every privilege."""
        server = Server(f"http://default@127.0.0.1:{self.port}", Settings())
        with closing(Store(server.connect_bare)) as store, store.connection() as connection:
            yield connection
        server.close_sockets()

    def start(self):
        """Return once it listens. After `kill`, that is on the same port and with the same data."""
        (self.folder / "config.xml").write_text(_CONFIG.format(port=self.port, more=self._config))
        log, port = self.folder / "output.log", self.folder / "port"
        port.unlink(missing_ok=True)
        with log.open("ab") as output:
            command = [sys.executable, "-P", "-c", _PROGRAM, self.folder]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
        while not (port.exists() and port.read_text()):
            assert self.process.poll() is None, f"ClickHouse did not start: {log.read_text()}"
            time.sleep(0.02)
        self.port = int(port.read_text())

    @contextmanager
    def frozen(self):
        """Keep the server silent during the block, with its sockets open."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self.process.pid, os.WUNTRACED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


@contextmanager
def running_clickhouse(folder, **options):
    server = RunningClickHouse(folder, **options)
    try:
        server.start()
        yield server
    finally:
        if server.process:
            server.kill()
