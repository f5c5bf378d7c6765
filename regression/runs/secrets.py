"""Keeps secrets out of a run's file, and so out of the comments and artifacts that CI makes of it and does not mask."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from canaryloop.regression.runs.models import Attempt

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_\d+)?$", re.IGNORECASE)
_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
# A shorter one is likely to be a word of ordinary answers too.
_MIN_LENGTH = 8


def environment_secrets() -> list[str]:
    """Return the keys and passwords in the environment, which the agent inherits and may quote in an error."""
    found = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    passwords = _PASSWORD.findall("\n".join(os.environ.values()))
    return [each for each in {*found, *passwords, *map(unquote, passwords)} if len(each) >= _MIN_LENGTH]


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def without_secrets(attempt: Attempt, secrets: Sequence[str]) -> Attempt:
    """Return the attempt with its secrets hidden. Call this after the checks, so that it cannot change a result."""
    if not secrets:
        return attempt

    def hidden(value: Any, *, keys: bool = True) -> Any:
        if isinstance(value, dict):
            return {hidden(key) if keys else key: hidden(each) for key, each in value.items()}
        if isinstance(value, list):
            return [hidden(each) for each in value]
        return hide(value, secrets) if isinstance(value, str) else value

    record = attempt.model_dump()
    if reply := record["reply"]:
        calls = reply.pop("tools")
        record["reply"] = hidden(reply, keys=False) | {"tools": calls and [hidden(each, keys=False) for each in calls]}
    for check in record["checks"]:
        check["reason"] = hidden(check["reason"])
    return Attempt.model_validate(record)
