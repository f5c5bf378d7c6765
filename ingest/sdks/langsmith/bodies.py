"""Splits each kind of request that the SDK sends into its runs and its feedback."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from canaryloop.errors import InputError, TooLargeError
from canaryloop.ingest.events.limits import MOST_EVENTS
from canaryloop.ingest.traces.wire import load_json

# Beside these, a run has parts for its events, its serialized chain and its attachments, which no turn needs.
_FIELDS = ("inputs", "outputs", "extra", "error")
_MOST_PARTS = 8 * MOST_EVENTS
_PIECE_BYTES = 2**20


@dataclass
class Sent:
    """The runs and the feedback of one request. An item that cannot be read is anything but a dict."""

    posts: list[Any] = field(default_factory=list)
    patches: list[Any] = field(default_factory=list)
    feedback: list[Any] = field(default_factory=list)


def unpack_zstd(body: bytes) -> Iterator[bytes]:
    """Yield a body that is compressed with Zstandard in pieces, so that the caller can stop at its limit."""
    try:
        with pa.CompressedInputStream(pa.BufferReader(body), "zstd") as stream:
            while piece := stream.read(_PIECE_BYTES):
                yield piece
    except OSError as error:
        raise InputError(f"The zstd body is damaged or cut off: {error}.") from None


def read_object(body: bytes) -> dict[str, Any]:
    if not isinstance(sent := load_json(body), dict):
        raise InputError("The body should be a JSON object.")
    return sent


def read_batch(body: bytes) -> Sent:
    sent = read_object(body)
    posts, patches = sent.get("post") or [], sent.get("patch") or []
    if not (isinstance(posts, list) and isinstance(patches, list)) or sent.keys().isdisjoint(("post", "patch")):
        raise InputError('The body should be an object with the array "post" or "patch".')
    return Sent(posts, patches)


def read_multipart(body: bytes, content_type: str) -> Sent:
    """Read parts such as `post.ID`, `post.ID.inputs`, `patch.ID` and `feedback.ID`."""
    items: dict[tuple[str, str], list[dict[str, bytes]]] = {}
    for name, content in _parts(body, content_type):
        operation, item_id, key = [*name.split(".", 2), "", ""][:3]
        if operation in ("post", "patch", "feedback") and key in ("", *_FIELDS):
            versions = items.setdefault((operation, item_id), [{}])
            # One body may update a run twice.
            if key in versions[-1]:
                versions.append({})
            versions[-1][key] = content
    sent = Sent()
    lists = {"post": sent.posts, "patch": sent.patches, "feedback": sent.feedback}
    for (operation, item_id), versions in items.items():
        lists[operation] += [_item(item_id, parts) for parts in versions]
    return sent


def _item(item_id: str, parts: dict[str, bytes]) -> dict[str, Any] | None:
    """Return the object that an item's parts make up, or None if one of them is not JSON."""
    try:
        fields = {key: load_json(content) for key, content in parts.items()}
    except InputError:
        return None
    main = fields.pop("", {})
    return {"id": item_id} | main | fields if isinstance(main, dict) else None


def _parts(body: bytes, content_type: str) -> list[tuple[str, bytes]]:
    if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
        raise InputError("The body should be multipart/form-data, with a boundary in its Content-Type.")
    if body.count(b"--" + boundary) > _MOST_PARTS:
        raise TooLargeError(f"A request holds at most {_MOST_PARTS:,} parts. Send them in several.")
    parts: list[tuple[str, bytes]] = []
    header, content, names, ended = bytearray(), bytearray(), [b""], []

    def end_header() -> None:
        if header.lower().startswith(b"form-data"):
            names[0] = parse_options_header(bytes(header))[1].get(b"name", b"")
        header.clear()

    def end_part() -> None:
        parts.append((names[0].decode("latin-1"), bytes(content)))
        names[0] = b""
        content.clear()

    try:
        MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: header.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                "on_part_end": end_part,
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except FormParserError as error:
        raise InputError(f"The multipart body is damaged: {error}.") from None
    if not ended:
        raise InputError("The multipart body is cut off before its last boundary.")
    return parts
