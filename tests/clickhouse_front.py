"""A stand-in for a ClickHouse server: its HTTP interface in front of the embedded engine, in a process of its own.

It has the server's sessions, parameters, size limits, error replies and Basic authentication. It has no privileges,
progress headers or compressed replies, and it ignores `client_protocol_version`, as some proxies do.
"""

import gzip
import os
import re
import signal
import ssl
import subprocess
import sys
import threading
import time
import uuid
import zlib
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, quote

import lz4.frame
from backports import zstd

USER, PASSWORD = "canaryloop", "s3cret/p@ss word"

# The server's defaults, under its names for them.
HTTP_MAX_FIELD_VALUE_SIZE = 128 * 1024
HTTP_MAX_URI_SIZE = 1024 * 1024
DEFAULT_SESSION_TIMEOUT, MAX_SESSION_TIMEOUT = 60, 3600

_NOT_SETTINGS = {
    *("query", "query_id", "database", "default_format", "wait_end_of_query", "client_protocol_version"),
    *("session_id", "session_timeout", "session_check"),
    # Settings, but of the transport. They come and go between requests, and each change would cost a statement.
    *("enable_http_compression", "send_progress_in_http_headers", "http_headers_progress_interval_ms"),
}
_INSERT = re.compile(rb"\s*(INSERT\s+INTO\s+[^\s(]+\s*(?:\([^)]*\))?)\s*FORMAT\s+(\w+)[ \t]*\n?", re.IGNORECASE)
_STATUS = {516: 403, 497: 403, 194: 401, 60: 404, 81: 404, 115: 404} | dict.fromkeys((6, 26, 27, 41, 62, 72, 117), 400)


class RunningClickHouse:
    """With `tls`, `ca_file` is the certificate to trust."""

    def __init__(self, folder, tls):
        from tests.support import make_certificate  # Not at the top: the front's own process cannot import `tests`.

        self.folder, self.port, self.process = Path(folder), 0, None
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ca_file = make_certificate(self.folder, "front") if tls else None

    def url(self, database="canaryloop", password=PASSWORD):
        secret = "" if password is None else ":" + quote(password, safe="")
        return f"{'https' if self.ca_file else 'http'}://{USER}{secret}@127.0.0.1:{self.port}/{database}"

    def start(self):
        """Return once it listens. After `kill`, that is on the same port and with the same data."""
        command = [sys.executable, "-P", __file__, str(self.folder), str(self.port), str(self.ca_file or "")]
        log = self.folder / "front.log"
        with log.open("ab") as errors:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        port = self.process.stdout.readline()
        assert port, f"The front did not start: {log.read_text()}"
        self.port = int(port)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@contextmanager
def running_clickhouse(folder, tls=False):
    server = RunningClickHouse(folder, tls)
    try:
        server.start()
        yield server
    finally:
        if server.process:
            server.kill()


def _refusal(code, text, name):
    return RuntimeError(f"Code: {code}. DB::Exception: {text}. ({name})")


class _Session:
    """A connection to the engine, which owns the temporary tables."""

    def __init__(self, connection):
        self.connection, self.busy, self.expires = connection, False, 0
        self.database, self.settings = "default", {}

    def adopt(self, database, settings):
        """A request's database and settings hold for it alone."""
        if database != self.database:
            self.connection.query("USE {name:Identifier}", params={"name": database})
            self.database = database
        for name in self.settings.keys() - settings.keys():
            self.connection.query(f"SET {name} = DEFAULT")
            del self.settings[name]
        if changed := dict(settings.items() - self.settings.items()):
            quoted = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in changed.items()}
            self.connection.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in quoted.items()))
            self.settings |= changed


class _Engine:
    def __init__(self, folder):
        import chdb  # Here, so that only the front's own process loads the engine.

        self._connect = lambda: chdb.connect(str(folder / "engine"))
        # The engine shuts down with its last connection.
        self._first = self._connect()
        self.time_zone = self._first.query("SELECT timezone()", "TSVRaw").bytes().decode().strip()
        self._sessions, self._lock = {}, threading.Lock()
        self._scratch = folder
        # A server keeps its UUID with its data. The embedded engine has none.
        self._identity = f"toUUID('{uuid.uuid5(uuid.NAMESPACE_URL, str(folder))}')".encode()

    def run(self, fields, body):
        parameters = {name[6:]: value for name, value in fields.items() if name.startswith("param_")}
        settings = {name: fields[name] for name in fields.keys() - _NOT_SETTINGS if not name.startswith("param_")}
        head = fields["query"].encode() + b"\n" if "query" in fields else b""
        with self._session(fields) as session:
            session.adopt(fields.get("database", "default"), settings)
            if not (insert := _INSERT.match(head or body)):
                sql = (head + body).replace(b"serverUUID()", self._identity).decode()
                return session.connection.query(sql, fields.get("default_format", "TSV"), params=parameters).bytes()
            with NamedTemporaryFile(dir=self._scratch, prefix="insert-") as file:
                file.write(head[insert.end() :])
                file.write(body if head else memoryview(body)[insert.end() :])
                file.flush()
                sql = f"{insert[1].decode()} FROM INFILE '{file.name}' FORMAT {insert[2].decode()}"
                session.connection.query(sql, params=parameters)
            return b""

    @contextmanager
    def _session(self, fields):
        name = fields.get("session_id") or object()
        seconds = int(fields.get("session_timeout", DEFAULT_SESSION_TIMEOUT)) if "session_id" in fields else 0
        if seconds > MAX_SESSION_TIMEOUT:
            raise _refusal(374, "Session timeout is larger than max_session_timeout", "INVALID_SESSION_TIMEOUT")
        with self._lock:
            now = time.monotonic()
            for old in [key for key, each in self._sessions.items() if not each.busy and each.expires < now]:
                self._sessions.pop(old).connection.close()
            if name not in self._sessions:
                if fields.get("session_check") == "1":
                    raise _refusal(372, f"Session {name} not found", "SESSION_NOT_FOUND")
                self._sessions[name] = _Session(self._connect())
            session = self._sessions[name]
            if session.busy:
                raise _refusal(373, f"Session {name} is locked by a concurrent client", "SESSION_IS_LOCKED")
            session.busy = True
        try:
            yield session
        finally:
            session.expires = time.monotonic() + seconds
            session.busy = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        """The base class's own stops at request lines of 64 KiB."""
        self.close_connection = True
        with suppress(OSError):
            self.raw_requestline = self.rfile.readline()
            if self.raw_requestline and self.parse_request():
                self._answer(self._body())

    def _answer(self, body):
        if len(self.path) > HTTP_MAX_URI_SIZE:
            return self._reply(400, b"")
        if self.path == "/ping":
            return self._reply(200, b"Ok.\n")
        try:
            fields, body = self._fields(body)
            if self.headers["Authorization"] != "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode():
                cause = "Authentication failed: password is incorrect, or there is no user with such name"
                raise _refusal(516, cause, "AUTHENTICATION_FAILED")
            result = self.server.engine.run(fields, body)
        except Exception as error:
            found = re.search(r"Code: (\d+)", str(error))
            code = int(found[1]) if found else 1001
            return self._reply(_STATUS.get(code, 500), f"{error}\n".encode(), {"X-ClickHouse-Exception-Code": code})
        zone = fields.get("session_timezone") or self.server.engine.time_zone
        return self._reply(200, result, {"X-ClickHouse-Timezone": zone})

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self._exactly(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline() or b"1", 16):
            chunks.append(self._exactly(size + 2)[:-2])
        self._exactly(2)
        return b"".join(chunks)

    def _exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def _fields(self, body):
        """Those of the URL and of a form, and the rest of the body. In a URL, the limit counts the encoded bytes."""
        query = self.path.partition("?")[2]
        sizes = [len(pair.partition("=")[2]) for pair in query.split("&")]
        fields = dict(parse_qsl(query, keep_blank_values=True))
        if encoding := self.headers["Content-Encoding"]:
            body = _decompress(encoding, body)
        if self.headers.get_content_type() == "multipart/form-data":
            for part in (b"\r\n" + body).split(b"\r\n--" + self.headers.get_boundary().encode())[1:-1]:
                head, _, value = part.partition(b"\r\n\r\n")
                fields[re.search(rb'name="(.*?)"', head)[1].decode()] = value.decode()
                sizes.append(len(value))
            body = b""
        if max(sizes) > HTTP_MAX_FIELD_VALUE_SIZE:
            raise _refusal(1000, "HTML Form Exception: Field value too long", "POCO_EXCEPTION")
        return fields, body

    def _reply(self, status, body, headers=None):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _decompress(encoding, body):
    whole = {"gzip": gzip, "deflate": zlib, "zstd": zstd}
    if encoding in whole:
        return whole[encoding].decompress(body)
    frames = []
    while body:
        frame, used = lz4.frame.decompress(body, return_bytes_read=True)
        frames.append(frame)
        body = body[used:]
    return b"".join(frames)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


def _serve(folder, port, certificate):
    server = _Server(("127.0.0.1", int(port)), _Handler)
    server.engine = _Engine(Path(folder).resolve())
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, Path(certificate).with_suffix(".key"))
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.write(1, b"%d\n" % server.server_port)
    # The pipe closes when the process that started this one ends, however it ends.
    sys.stdin.read()
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
