"""The process that hosts a function, and exchanges lines of JSON. It imports little, so that it starts quickly."""

import json
import os
import sys
from collections.abc import Awaitable, Iterable, Mapping
from pkgutil import resolve_name
from typing import Any


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=_plain).encode(errors="replace")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _plain(value: Any) -> object:
    """Convert what `json` cannot write, such as models and the values of database drivers and numpy."""
    for method in ("model_dump", "tolist", "hex" if isinstance(value, bytes | memoryview) else "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)


def _serve(target: str) -> None:
    # The function may print, or read its input, without disturbing the exchange.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(mark: bytes, value: object) -> None:
        replies.write(mark + to_json(value) + b"\n")
        replies.flush()

    sys.path.insert(0, "")
    sys.argv = [target]
    try:
        function = resolve_name(target)
        if not callable(function):
            raise TypeError("it is not a function")
    except BaseException as error:
        return send(b"-", describe(error))
    send(b"+", None)
    loop = None
    for request in requests:
        try:
            result = function(*json.loads(request))
            if isinstance(result, Awaitable):
                import asyncio

                # One loop for all calls, since clients that the function keeps are bound to it.
                loop = loop or asyncio.new_event_loop()
                result = loop.run_until_complete(result)
            send(b"+", result)
        except BaseException as error:
            send(b"-", describe(error))
    return None


if __name__ == "__main__":
    _serve(sys.argv[1])
