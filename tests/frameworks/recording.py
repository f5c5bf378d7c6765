"""A recording is a program's HTTP requests, as gzipped JSON Lines with each body decoded. Read one with `zcat`."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.policy import HTTP

import cramjam
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_CODECS = {"gzip": cramjam.gzip, "zstd": cramjam.zstd}
_MESSAGES = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}
_WRITTEN_TIMES = {r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S", r"20\d{6}T\d{6}": "%Y%m%dT%H%M%S"}
# Milliseconds or nanoseconds since 1970, under a key that says so. JSON within a text has backslashes around the key.
_UNIX_TIME = re.compile(r'((?:UnixNano|_time)\\*": ?\\*"?)(\d{10})(?=\d{3}\b|\d{9}\b)')


def decode_request(method, path, headers, body):
    """Return a request as a line of a recording."""
    kept = {name: headers[name] for name in ("content-type", "content-encoding") if name in headers}
    content_type = kept.get("content-type", "")
    if codec := _CODECS.get(kept.get("content-encoding")):
        body = bytes(codec.decompress(body))
    if "protobuf" in content_type:
        content = {"protobuf": MessageToDict(_MESSAGES[path.rpartition("/")[2]].FromString(body))}
    elif content_type.startswith("multipart/"):
        form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=HTTP)
        parts = [(dict(part.raw_items()), part.get_payload(decode=True).decode()) for part in form.iter_parts()]
        content = {"boundary": form.get_boundary(), "parts": parts}
    else:
        content = {"text": body.decode()}
    return {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}", "method": method, "path": path, "headers": kept} | content


def encode_body(request):
    """Return the body of a recording's line as its library sent it."""
    if "protobuf" in request:
        body = ParseDict(request["protobuf"], _MESSAGES[request["path"].rpartition("/")[2]]()).SerializeToString()
    elif "parts" in request:
        parts = [_encode_part(*part) for part in request["parts"]]
        body = f"--{request['boundary']}".join(["", *parts, "--\r\n"]).encode()
    else:
        body = request["text"].encode()
    codec = _CODECS.get(request["headers"].get("content-encoding"))
    return bytes(codec.compress(body)) if codec else body


def _encode_part(headers, text):
    """Its stated length is written anew, since paths were taken out of its text."""
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = re.sub(r"(?i)(length(?:=|: ))\d+", rf"\g<1>{len(text.encode())}", head)
    return f"\r\n{head}\r\n{text}\r\n"


def write_recording(file, requests, replacements):
    """`replacements` are regular expressions, each with the text that takes its place."""
    text = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in requests)
    for pattern, replacement in replacements:
        text = re.sub(pattern, replacement, text)
    file.write_bytes(gzip.compress(text.encode(), mtime=0))


def recorded_text(file):
    return gzip.decompress(file.read_bytes()).decode()


def read_recording(file, ending):
    """Return its requests, with all their times moved so that the last request was sent at `ending`."""
    text = recorded_text(file)
    last = datetime.fromisoformat(_lines(text)[-1]["time"]).replace(tzinfo=UTC)
    shift = timedelta(seconds=round((ending - last).total_seconds()))
    for pattern, form in _WRITTEN_TIMES.items():
        text = re.sub(pattern, lambda found, form=form: format(datetime.fromisoformat(found[0]) + shift, form), text)
    return _lines(_UNIX_TIME.sub(lambda found: f"{found[1]}{int(found[2]) + int(shift.total_seconds())}", text))


def _lines(text):
    return [json.loads(line) for line in text.split("\n") if line]
