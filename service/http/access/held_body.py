"""A request's body, for the few rules that must read or change it before the route does."""

import json
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope

from canaryloop.errors import InputError


class HeldBody:
    """Its `receive` gives what was read or put in its place. `BoundUploads` bounds the size and the wait."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._scope, self._receive = scope, receive
        self._held: bytes | None = None

    async def receive(self) -> Message:
        body, self._held = self._held, None
        return await self._receive() if body is None else {"type": "http.request", "body": body}

    async def read_object(self) -> dict[str, Any] | None:
        """As FastAPI reads it. None for a body that is no JSON object, which the route then refuses."""
        try:
            self._held = await Request(self._scope, self.receive).body()
            content = json.loads(self._held)
        except ClientDisconnect:
            raise InputError("The connection closed before the whole body arrived.") from None
        except (ValueError, RecursionError):
            return None
        return content if isinstance(content, dict) else None

    def replace(self, content: dict[str, Any]) -> None:
        self._held = json.dumps(content).encode()
        MutableHeaders(scope=self._scope)["content-length"] = str(len(self._held))
