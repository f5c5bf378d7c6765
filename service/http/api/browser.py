"""Feedback from end users' browsers: the only routes that are meant to face the internet."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from canaryloop.clock import utc_now
from canaryloop.errors import NotFoundError, TooLargeError
from canaryloop.ingest.events.browser import LARGEST_BODY_BYTES, Submission, TokenError, read_submission
from canaryloop.monitoring.counters import count_events
from canaryloop.service.http.api.events import Rejected
from canaryloop.service.http.bodies import receive_bytes
from canaryloop.service.http.problems import Problem, problems
from canaryloop.service.runtime import runtime_of
from canaryloop.settings import Settings
from canaryloop.store.writer import Buffer, Reservation
from canaryloop.streams.intake.counters import IntakeCounters

router = APIRouter(tags=["browser"])

_EVENTS = "/v1/browser/events"
_SCRIPT = Path(__file__).with_name("static") / "canaryloop.js"


class BrowserCors:
    """Middleware. It lets the allowed origins read the replies of the browser's route, and of no other."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        origins = settings.browser_origins if settings.browser_secret else ()
        self._app = app
        self._with_cors = CORSMiddleware(app, origins, ["POST"], expose_headers=["Retry-After"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._with_cors if scope.get("path") == _EVENTS else self._app)(scope, receive, send)


class BrowserReceipt(BaseModel):
    accepted: int = Field(description="How many events are now on disk, or in Kafka.")
    rejected: list[Rejected]
    now: float = Field(description="The service's clock, in Unix milliseconds. A body with no events asks for it.")


@router.post(
    _EVENTS,
    response_model=BrowserReceipt,
    responses={
        422: {"model": BrowserReceipt | Problem, "description": "Every event was refused, or the body is unreadable."},
        **problems(
            {
                401: "The token is wrong or has expired.",
                403: "The origin is not in `browser_origins`.",
                404: "`browser_secret` is not set.",
                413: "The body is over 64 KiB.",
                503: "Send the same body again after Retry-After.",
            }
        ),
    },
    openapi_extra={
        "requestBody": {
            "required": True,
            "description": "JSON. As plain text it needs no preflight, so it can leave while the page closes.",
            "content": {"text/plain": {"schema": Submission.model_json_schema()}},
        }
    },
)
async def send_browser_events(request: Request) -> Response:
    """Store feedback and signals for the one session that the token names."""
    service = runtime_of(request)
    secret = _admit(request, service.settings, service.intake_counters)
    try:
        with service.intake_counters.counting_body("browser"):
            batch = read_submission(await _receive(request), secret, utc_now(), service.read, service.store.session_ids)
    except TokenError as error:
        service.intake_counters.refuse("browser", "bad_token")
        raise HTTPException(401, str(error)) from None
    if batch.rows:
        with Reservation(service.buffer) as reservation:
            reservation.resize(len(batch.rows))
            await service.sink.writer.write(batch.rows)
    count_events(batch)
    service.intake_counters.count_batch("browser", batch)
    receipt = BrowserReceipt(
        accepted=batch.accepted.total(),
        rejected=[Rejected(index=each.position, reason=each.reason, field=each.field) for each in batch.rejected],
        now=utc_now().timestamp() * 1000,
    )
    status = 422 if receipt.rejected and not receipt.accepted else 200
    return Response(receipt.model_dump_json(), status, media_type="application/json")


@router.get("/v1/browser/canaryloop.js", response_class=FileResponse)
def get_browser_script() -> FileResponse:
    """The script that sends them."""
    return FileResponse(_SCRIPT, media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})


def _admit(request: Request, settings: Settings, intake_counters: IntakeCounters) -> str:
    """The secret that tokens are signed with, if this request may be read at all."""
    if settings.browser_secret is None:
        intake_counters.refuse("browser", "browser_off")
        raise NotFoundError("Feedback from browsers is off. Set browser_secret and browser_origins.")
    if request.headers.get("origin") not in settings.browser_origins:
        intake_counters.refuse("browser", "bad_origin")
        raise HTTPException(403, "The request's Origin is not one of browser_origins.")
    return settings.browser_secret.get_secret_value()


async def _receive(request: Request) -> bytes:
    """A caller is unknown until its body is read, so it gets no share of the service's buffer before then."""
    allowance = Buffer(LARGEST_BODY_BYTES)
    try:
        return await receive_bytes(request, allowance, Reservation(allowance))
    except TooLargeError:
        raise TooLargeError(f"A browser's body has at most {LARGEST_BODY_BYTES:,} bytes.") from None
