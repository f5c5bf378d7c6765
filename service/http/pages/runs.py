"""The pages of regression runs: the list, and two runs compared."""

from typing import Annotated

from fastapi import Query, Request, Response

from canaryloop.errors import InputError
from canaryloop.regression.diff.outcomes import RunSummary
from canaryloop.regression.history.comparing import compare_stored
from canaryloop.regression.history.repository import list_runs
from canaryloop.review.cases.requests import Selection
from canaryloop.service.http.access.ownership import own_agent, own_runs
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.rendering import PAGE_SIZE, page_count, page_router, render, url_of
from canaryloop.service.http.pages.runs_file import HELPERS

router = page_router()


@router.get("/runs")
@AccessRule("read", own_agent)
def list_page(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    agent: str = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    agent = caller.agent or agent
    everything = list_runs(runtime.store, caller.agent)
    runs = [run for run in everything if agent in ("", run.agent)]
    previous = _previous(runs)
    shown = runs[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return render(
        request,
        "runs.html",
        runs=shown,
        choices=runs,
        previous=previous,
        latest=next((run.run_id for run in runs if run.run_id in previous), None),
        agent=agent,
        agents=sorted({run.agent for run in everything if run.agent}),
        page=page,
        pages=page_count(len(runs)),
        url=url_of(request),
        **HELPERS,
    )


@router.get("/runs-diff")
@AccessRule("read", own_runs)
def diff_page(
    request: Request, runtime: CurrentRuntime, caller: CurrentCaller, old: str = "", new: str = ""
) -> Response:
    if not (old and new):
        raise InputError("Choose an old and a new run to compare.")
    diff = compare_stored(runtime.store, runtime.cases, old, new)
    known = {each.case.case_id for each in runtime.cases.select(Selection(agent=caller.agent))}
    return render(request, "runs_diff.html", diff=diff, known=known, **HELPERS)


def _previous(runs: list[RunSummary]) -> dict[str, str]:
    """Map each run's id to the id of the same agent's run before it."""
    latest: dict[str | None, str] = {}
    previous = {}
    for run in reversed(runs):
        if run.agent in latest:
            previous[run.run_id] = latest[run.agent]
        latest[run.agent] = run.run_id
    return previous
