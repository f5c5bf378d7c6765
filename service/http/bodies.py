"""Reads a request's body within the service's buffer."""

import asyncio
from collections.abc import Callable, Iterator

from fastapi import HTTPException
from starlette.requests import ClientDisconnect, Request

from canaryloop.errors import InputError, TooLargeError
from canaryloop.formats.compression import GZIP_MAGIC, unpack_pieces
from canaryloop.service.http.middleware.uploads import declared_bytes, set_body_limit
from canaryloop.store.writer import Buffer, Reservation

# Parsing costs memory and time by the value, and a value can be two bytes long. So each byte that may begin one
# counts as several against the buffer. In protobuf those are the control bytes, which every short message has.
_TEXT_SEPARATORS, _TEXT_WEIGHT = b",[{\r\n", 32
_PROTOBUF_SEPARATORS, _PROTOBUF_WEIGHT = bytes(range(32)), 16
_WEIGHED_FROM_BYTES = 2**20

# A function that unpacks a body in pieces, so that its caller can stop at a limit.
Codec = Callable[[bytes], Iterator[bytes]]


async def receive_body(
    request: Request, buffer: Buffer, reservation: Reservation, *, protobuf: bool = False, codec: Codec | None = None
) -> bytes:
    """Return the body, unpacked by `codec` or else from gzip, and reserve room for it and for parsing it."""
    body = await receive_bytes(request, buffer, reservation)
    if codec or body.startswith(GZIP_MAGIC):
        body = await _unpack(body, reservation, codec or unpack_pieces)
    if len(body) > _WEIGHED_FROM_BYTES:
        marks, weight = (_PROTOBUF_SEPARATORS, _PROTOBUF_WEIGHT) if protobuf else (_TEXT_SEPARATORS, _TEXT_WEIGHT)
        values = len(body) - len(await asyncio.to_thread(body.translate, None, marks))
        if values * weight > buffer.capacity:
            raise TooLargeError(
                f"The body has about {values:,} values, and the setting buffer_bytes allows "
                f"{buffer.capacity // weight:,}. Send it in parts."
            )
        reservation.resize(max(len(body), values * weight))
    return body


async def receive_bytes(request: Request, buffer: Buffer, reservation: Reservation) -> bytes:
    """Return the body as sent. Room is reserved as each piece arrives, so a declared length alone holds none."""
    set_body_limit(request.scope, None)
    buffer.check_fits(declared_bytes(request.scope) or 0)
    pieces: list[bytes] = []
    size = 0
    try:
        async for piece in request.stream():
            size += len(piece)
            reservation.resize(size)
            pieces.append(piece)
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the whole body arrived.") from None
    return b"".join(pieces)


def media_type_of(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def require_json(request: Request) -> None:
    """Refuse a body that is not declared as JSON. `curl -d` sends one as a form, but so can a page on any site."""
    if "json" not in request.headers.get("content-type", "").lower() and await request.body():
        raise InputError("Send the body as JSON, with the header `Content-Type: application/json`.")


async def _unpack(body: bytes, reservation: Reservation, codec: Codec) -> bytes:
    source, pieces, size = codec(body), [], 0
    while piece := await asyncio.to_thread(next, source, b""):
        size += len(piece)
        reservation.resize(max(size, len(body)))
        pieces.append(piece)
    if (unpacked := b"".join(pieces)).startswith(GZIP_MAGIC):
        raise InputError("The body is gzipped twice. Compress it once.")
    return unpacked
