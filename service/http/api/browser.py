"""Routes for feedback from end users' browsers, which are the only ones meant to face the internet."""

from pathlib import Path

from fastapi import HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from canaryloop.clock import utc_now
from canaryloop.errors import NotFoundError, TooLargeError
from canaryloop.ingest.events.browser import LARGEST_BODY_BYTES, Submission, TokenError, read_submission
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import OPEN, AccessRule
from canaryloop.service.http.api.events import Rejected, rejected_of
from canaryloop.service.http.api.intake import CurrentIntake
from canaryloop.service.http.bodies import receive_bytes
from canaryloop.service.http.problems import Problem, problems
from canaryloop.settings import Settings
from canaryloop.store.writer import Buffer, Reservation
from canaryloop.streams.intake.counters import IntakeCounters

router = guarded_router(tags=["browser"])

EVENTS_PATH = "/v1/browser/events"
_SCRIPT = Path(__file__).with_name("static") / "canaryloop.js"


class BrowserReceipt(BaseModel):
    accepted: int = Field(description="How many events are now on disk, or in Kafka.")
    rejected: list[Rejected]
    now: float = Field(description="The service's clock, in Unix milliseconds. A body with no events asks for it.")


@router.post(
    EVENTS_PATH,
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
@AccessRule(None, cross_site=True, rate="browser", source="browser")  # Browsers have tokens and origins of their own.
async def send_browser_events(request: Request, intake: CurrentIntake) -> Response:
    """Store feedback and signals for the one session that the token names."""
    runtime = intake.runtime
    secret = _check_browser(request, runtime.settings, runtime.intake_counters)
    try:
        with runtime.intake_counters.counting_body("browser"):
            batch = read_submission(await _receive(request), secret, utc_now(), runtime.read, runtime.store.session_ids)
    except TokenError as error:
        runtime.intake_counters.refuse("browser", "bad_token")
        raise HTTPException(401, str(error)) from None
    with Reservation(runtime.buffer) as reservation:
        await intake.write(batch.rows, reservation)
    intake.count_batch("browser", batch)
    now = utc_now().timestamp() * 1000
    receipt = BrowserReceipt(accepted=batch.accepted.total(), rejected=rejected_of(batch), now=now)
    status = 422 if receipt.rejected and not receipt.accepted else 200
    return Response(receipt.model_dump_json(), status, media_type="application/json")


@router.get("/v1/browser/canaryloop.js", response_class=FileResponse)
@OPEN
def get_browser_script() -> FileResponse:
    """Get the script that sends feedback from a page."""
    return FileResponse(_SCRIPT, media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})


def _check_browser(request: Request, settings: Settings, intake_counters: IntakeCounters) -> str:
    """Refuse a request unless the route is on and its origin is allowed. Return the secret that signs tokens."""
    if settings.browser_secret is None:
        intake_counters.refuse("browser", "browser_off")
        raise NotFoundError("Feedback from browsers is off. Set browser_secret and browser_origins.")
    if request.headers.get("origin") not in settings.browser_origins:
        intake_counters.refuse("browser", "bad_origin")
        raise HTTPException(403, "The request's Origin is not one of browser_origins.")
    return settings.browser_secret.get_secret_value()


async def _receive(request: Request) -> bytes:
    """Read the body outside of the service's buffer, of which a caller gets no share until its token is checked."""
    own_buffer = Buffer(LARGEST_BODY_BYTES)
    try:
        return await receive_bytes(request, own_buffer, Reservation(own_buffer))
    except TooLargeError:
        raise TooLargeError(f"A browser's body has at most {LARGEST_BODY_BYTES:,} bytes.") from None
