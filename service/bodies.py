"""Reads a request's body within the service's buffer."""

import asyncio

from fastapi import HTTPException
from starlette.requests import ClientDisconnect, Request

from canaryloop.errors import CanaryloopError, InputError
from canaryloop.store.writer import Buffer, Reservation

# A caller that stalls holds its part of the buffer for no longer than this.
_LONGEST_UPLOAD_SECONDS = 60


async def receive_body(request: Request, buffer: Buffer, reservation: Reservation) -> bytes:
    """Read the body, reserving room for each piece as it arrives. A length that is only declared holds none."""
    pieces: list[bytes] = []
    size = 0
    refusal: CanaryloopError | None = None
    try:
        async with asyncio.timeout(_LONGEST_UPLOAD_SECONDS):
            async for piece in request.stream():
                size += len(piece)
                # The rest of a refused body is read and dropped: a client that is cut off
                # while it is still sending sees a broken connection, and never the reason.
                if refusal is None:
                    try:
                        reservation.resize(size)
                        pieces.append(piece)
                    except CanaryloopError as error:
                        refusal = error
                        pieces.clear()
                        reservation.resize(0)
    except TimeoutError:
        raise HTTPException(408, f"The body took over {_LONGEST_UPLOAD_SECONDS} seconds to arrive.") from None
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the whole body arrived.") from None
    if refusal is not None:
        # A body that can never fit is told so, even if the buffer happened to be full as well.
        buffer.check_fits(size)
        raise refusal
    return b"".join(pieces)


async def require_json(request: Request) -> None:
    """`curl -d` calls its body a form. So can a page on any site, which is why such a body is not simply read."""
    if "json" not in request.headers.get("content-type", "").lower() and await request.body():
        raise InputError("Send the body as JSON, with the header `Content-Type: application/json`.")
