"""Routes of regression runs. An id may hold any character, so nothing else has a path under /v1/runs/."""

from typing import Annotated

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, ValidationError

from canaryloop.errors import InputError
from canaryloop.regression.diff.models import Diff
from canaryloop.regression.diff.outcomes import RunSummary
from canaryloop.regression.history.comparing import compare_stored
from canaryloop.regression.history.repository import Saved, list_runs, load_run, save_run
from canaryloop.regression.runs.models import Run
from canaryloop.regression.runs.run_file import parse_run
from canaryloop.review.cases.models import Label
from canaryloop.service.http.access.ownership import check_may_save, own_agent, own_runs
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.bodies import media_type_of, receive_body
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.store.writer import Reservation
from canaryloop.strict_model import StrictModel

router = guarded_router(prefix="/v1", tags=["runs"], responses=USUAL_PROBLEMS)


class RunQuery(StrictModel):
    agent: Label = Field(None, description="Only this agent's runs.")


class DiffQuery(StrictModel):
    old: str = Field(min_length=1, description="The id of the released version's run.")
    new: str = Field(min_length=1, description="The id of the new version's run.")


class RunList(BaseModel):
    runs: list[RunSummary]


@router.get("/runs")
@AccessRule("read", own_agent)
def all_runs(runtime: CurrentRuntime, query: Annotated[RunQuery, from_query(RunQuery)]) -> RunList:
    """List a summary of every run, the latest first."""
    return RunList(runs=list_runs(runtime.store, query.agent))


@router.post("/runs", responses=problems({409: "Another run has this id.", 413: "The run is too large."}))
@AccessRule("review", checked_by_route)
async def send_run(request: Request, runtime: CurrentRuntime, caller: CurrentCaller) -> Saved:
    """Store a run's file, sent as `application/x-ndjson`. It is stored whole or not at all.

    The same run again changes nothing, and a resumed run replaces its earlier self.
    """
    with Reservation(runtime.buffer) as reservation:
        body = await receive_body(request, runtime.buffer, reservation)
        run = await run_in_threadpool(_parse, body, media_type_of(request))
        await run_in_threadpool(check_may_save, runtime, caller, run)
        return await run_in_threadpool(save_run, runtime.store, run)


@router.get("/runs/{run_id:path}", responses=problems({404: "No such run."}))
@AccessRule("read", own_runs)
def show_run(runtime: CurrentRuntime, run_id: str) -> Run:
    """Get a whole run, with every attempt. It can be sent again as `application/json`."""
    return load_run(runtime.store, run_id)


@router.get("/runs-diff", responses=problems({404: "No such run."}))
@AccessRule("read", own_runs)
def diff_runs(runtime: CurrentRuntime, query: Annotated[DiffQuery, from_query(DiffQuery, fills_agent=False)]) -> Diff:
    """Compare two runs, as `regress diff --json` does. The new one may leave out the cases that are retired."""
    return compare_stored(runtime.store, runtime.cases, query.old, query.new)


def _parse(body: bytes, kind: str) -> Run:
    """Parse a run by its media type. A form or plain text is refused, since a page on any site can send those."""
    if kind in ("application/x-ndjson", "application/jsonl"):
        return parse_run(body)
    advice = "Send a run's file with the header `Content-Type: application/x-ndjson`."
    if kind != "application/json":
        raise InputError(advice)
    try:
        return Run.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"{InputError.from_validation('field', error)} {advice}") from None
