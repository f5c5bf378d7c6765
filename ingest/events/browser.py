"""Reads what a browser sends. Only its token is trusted, which allows one session's feedback and signals."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any

import jwt
from pydantic import AfterValidator, BaseModel, Field, StrictInt, StrictStr, ValidationError

from canaryloop.errors import CanaryloopError, InputError
from canaryloop.events import SignalKind, cut_text
from canaryloop.formats.json_text import mend_text
from canaryloop.formats.names import quote
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.names import KINDS_BY_TYPE
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.session_ids import SessionIds
from canaryloop.strict_model import StrictModel

AUDIENCE = "canaryloop-browser"
# A browser sends no more than this for a page that is closing.
LARGEST_BODY_BYTES = 64 * 2**10
_LONGEST_TEXT = 8000
_LONGEST_TOKEN_SECONDS = 3600
_CLOCK_LEEWAY_SECONDS = 60
_OLDEST = timedelta(days=1)
_FEEDBACK = KINDS_BY_TYPE["feedback"]


class TokenError(CanaryloopError):
    """A browser's token is invalid or has expired, so the page should fetch a new one."""


def _filled(name: str | int) -> str:
    # With a blank session, a turn id would be looked for in every session of the agent.
    if not str(name).strip():
        raise ValueError("it should not be empty")
    return str(name)


_Name = Annotated[StrictStr | StrictInt, AfterValidator(_filled)]
_Milliseconds = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class _Claims(BaseModel):
    exp: float
    agent: _Name
    session_id: _Name
    user_id: StrictStr | StrictInt | None = None
    # Other signals count against a version's guards, so the back end has to grant them.
    signals: tuple[SignalKind, ...] = ("copy",)


class BrowserEvent(StrictModel):
    kind: str
    turn_id: Annotated[str, Field(max_length=500, coerce_numbers_to_str=True)] | None = None
    text: str | None = None
    time: _Milliseconds | None = Field(None, description="Unix milliseconds by the service's clock: see `now`.")
    age_ms: _Milliseconds = Field(0, description="Or how long ago it happened.")


class Submission(StrictModel):
    token: str
    events: list[Any] = Field(max_length=50, description="Each has `kind`, and may have `turn_id` and `text`.")


def read_submission(
    body: bytes, secret: str, now: datetime, read: Callable[[bytes], Batch], session_ids: SessionIds
) -> Batch:
    """Check a browser's body. Its events become ordinary ones, which `read` then checks like any others."""
    try:
        submission = Submission.model_validate(mend_text(json.loads(body)))
    except ValidationError as error:
        raise InputError.from_validation("field", error) from None
    except (ValueError, RecursionError):
        raise InputError('The body should be JSON, as {"token": "...", "events": [...]}.') from None
    claims = _verify(submission.token, secret, now)
    lines, positions, refused = [], [], []
    for position, sent in enumerate(submission.events):
        # Events that claim no time, or one to come, keep the order of the body.
        latest = now - timedelta(microseconds=len(submission.events) - position)
        try:
            lines.append(json.dumps(_plain_event(sent, claims, latest, session_ids)))
            positions.append(position)
        except BadEvent as fault:
            refused.append(fault.at(position, str(claims.agent).strip()))
    batch = read("\n".join(lines).encode()) if lines else Batch()
    refused += [replace(each, position=positions[each.position]) for each in batch.rejected]
    return replace(batch, rejected=sorted(refused, key=lambda each: each.position))


def _verify(token: str, secret: str, now: datetime) -> _Claims:
    try:
        signed = jwt.decode(token, secret, ["HS256"], audience=AUDIENCE, leeway=_CLOCK_LEEWAY_SECONDS)
        claims = _Claims.model_validate(signed)
    except jwt.PyJWTError as error:
        raise TokenError(f"The token is not good: {str(error).rstrip('.')}.") from None
    except ValidationError as error:
        raise TokenError(str(InputError.from_validation("claim", error))) from None
    if claims.exp > now.timestamp() + _LONGEST_TOKEN_SECONDS + _CLOCK_LEEWAY_SECONDS:
        raise TokenError("The token's `exp`, in Unix seconds, should be at most an hour ahead.")
    return claims


def _plain_event(sent: object, claims: _Claims, latest: datetime, session_ids: SessionIds) -> dict[str, Any]:
    """Return an ordinary event. It has no revision and no time after `latest`, so the next vote replaces it."""
    event = _checked(sent)
    if event.kind not in (allowed := _FEEDBACK + claims.signals):
        reason = f'Field "kind" is {quote(event.kind)}, but this token allows only {", ".join(allowed)}.'
        raise BadEvent("unknown_kind", reason, "kind")
    claimed = latest.timestamp() - event.age_ms / 1000 if event.time is None else event.time / 1000
    session_id = str(claims.session_id)
    if (turn_id := (event.turn_id or "").strip()) and session_ids.is_placeholder(session_id):
        # Left as it is, the turn id would be looked for in every session of the agent.
        session_id = session_ids.of_turn(session_id, turn_id, "" if claims.user_id is None else str(claims.user_id))
    return {
        "type": "feedback" if event.kind in _FEEDBACK else "signal",
        "kind": event.kind,
        "agent": claims.agent,
        "session_id": session_id,
        "user_id": claims.user_id,
        "turn_id": event.turn_id,
        "text": event.text and cut_text(event.text, _LONGEST_TEXT),
        "time": min(max(claimed, (latest - _OLDEST).timestamp()), latest.timestamp()),
    }


def _checked(sent: object) -> BrowserEvent:
    if not isinstance(sent, dict):
        raise BadEvent("unreadable", "An event is a JSON object.")
    try:
        return BrowserEvent.model_validate(sent)
    except ValidationError as error:
        fault = error.errors()[0]
        field = str(fault["loc"][0])[:100]
        if fault["type"] == "missing":
            raise BadEvent("missing_field", f"Field {quote(field)} is missing.", field) from None
        cause = "a browser cannot set it" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise BadEvent("invalid_value", f"Field {quote(field)} is wrong: {cause}.", field) from None
