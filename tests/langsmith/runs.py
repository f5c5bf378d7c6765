"""Runs and feedback as the SDK sends them."""

import json
from uuid import UUID

from canaryloop.clock import time_of
from tests.traces.spans import START

MULTIPART = {"Content-Type": "multipart/form-data; boundary=cut"}


def uuid(number):
    return str(UUID(int=number))


def iso(second):
    return time_of(round((START + second) * 1e6)).isoformat()


def halves(number, parent=None, run_type="chain", at=(0, 10), inputs=None, outputs=None, metadata=(), **fields):
    """Return the post and the patch of a run. Its parent, if it has one, is the root of its trace."""
    run = {
        "id": uuid(number),
        "trace_id": uuid(parent or number),
        "parent_run_id": parent and uuid(parent),
        "name": "answer",
        "run_type": run_type,
        "session_name": "shop",
        "start_time": iso(at[0]),
        "extra": {"metadata": {"revision_id": "v1", "thread_id": f"s{parent or number}"} | dict(metadata)},
    }
    error = fields.pop("error", None)
    return run | {"inputs": inputs} | fields, run | {
        "end_time": iso(at[1]),
        "outputs": outputs,
        "error": error,
    } | fields


def multipart(*named):
    """Return a body of parts, each a name and a value or its bytes."""
    body = b""
    for name, value in named:
        content = value if isinstance(value, bytes) else json.dumps(value).encode()
        body += f'--cut\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode() + content + b"\r\n"
    return body + b"--cut--\r\n"
