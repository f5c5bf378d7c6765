"""Keeps a reviewer's last action in a cookie, so that the next page can say so and offer to undo it."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from canaryloop.service.http.pages.rendering import reviewer_of

_COOKIE = "canaryloop_last_step"
_KEPT_SECONDS = 3600


class LastStep(BaseModel):
    reviewer: str
    item: str
    action: Literal["confirmed", "dismissed", "kept", "unsure", "skipped"]
    question: str
    notes: str = ""
    misses_its_turn: bool = False


def last_step_of(request: Request) -> LastStep | None:
    try:
        step = LastStep.model_validate_json(urlsafe_b64decode(request.cookies.get(_COOKIE, "")))
    except ValueError:
        return None
    return step if step.reviewer == reviewer_of(request) else None


def remember_step(response: Response, step: LastStep) -> None:
    # A browser ignores a cookie over 4 KB, and the undo key would then reach the step before.
    short = step.model_copy(update={"question": step.question[:80], "notes": step.notes[:500]})
    value = urlsafe_b64encode(short.model_dump_json().encode()).decode()
    response.set_cookie(_COOKIE, value, _KEPT_SECONDS, path="/review", httponly=True)


def forget_step(response: Response) -> None:
    response.delete_cookie(_COOKIE, path="/review", httponly=True)
