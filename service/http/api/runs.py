"""Regression runs. An id may hold any character, so nothing else has a path under /v1/runs/."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from canaryloop.errors import InputError
from canaryloop.regression.diff.outcomes import RunSummary
from canaryloop.regression.history.repository import Saved, list_runs, load_run, save_run
from canaryloop.regression.runs.models import Run
from canaryloop.regression.runs.run_file import parse_run
from canaryloop.review.cases.models import Label
from canaryloop.service.http.access.narrowing import check_run
from canaryloop.service.http.bodies import media_type_of, receive_body
from canaryloop.service.http.problems import problems
from canaryloop.service.http.queries import describe_query, read_query
from canaryloop.service.runtime import runtime_of
from canaryloop.store.writer import Reservation

router = APIRouter(
    prefix="/v1/runs",
    tags=["runs"],
    responses=problems({422: "A parameter or a field is missing, unknown or wrong.", 503: "ClickHouse failed."}),
)


class RunQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Label = Field(None, description="Only this agent's runs.")


class RunList(BaseModel):
    runs: list[RunSummary]


@router.get("", openapi_extra=describe_query(RunQuery))
def all_runs(request: Request) -> RunList:
    """Every run in a few numbers, the latest first."""
    return RunList(runs=list_runs(runtime_of(request).store, read_query(request, RunQuery).agent))


@router.post("", responses=problems({409: "Another run has this id.", 413: "The run is too large."}))
async def send_run(request: Request) -> Saved:
    """The body is a run's file, as `application/x-ndjson`. It is stored whole or not at all.

    The same run again changes nothing, and a resumed run replaces its earlier self.
    """
    service = runtime_of(request)
    with Reservation(service.buffer) as reservation:
        body = await receive_body(request, service.buffer, reservation)
        run = await run_in_threadpool(_parse, body, media_type_of(request))
        await run_in_threadpool(check_run, request, run)
        return await run_in_threadpool(save_run, service.store, run)


@router.get("/{run_id:path}", responses=problems({404: "No such run."}))
def show_run(request: Request, run_id: str) -> Run:
    """A whole run, with every attempt. It can be sent again as `application/json`."""
    return load_run(runtime_of(request).store, run_id)


def _parse(body: bytes, kind: str) -> Run:
    """A page on any site can send a form or plain text here, so such a body is not read."""
    if kind in ("application/x-ndjson", "application/jsonl"):
        return parse_run(body)
    advice = "Send a run's file with the header `Content-Type: application/x-ndjson`."
    if kind != "application/json":
        raise InputError(advice)
    try:
        return Run.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"{InputError.from_validation('field', error)} {advice}") from None
