"""The pages of regression runs: the list, and two runs compared."""

from typing import Annotated

from fastapi import Query, Request, Response

from canaryloop.errors import InputError
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.diff.outcomes import RunSummary
from canaryloop.regression.history.repository import list_runs, load_run
from canaryloop.review.cases.requests import Selection
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.pages.rendering import page_router, render, url_of
from canaryloop.service.http.pages.runs_file import HELPERS
from canaryloop.service.runtime import runtime_of

router = page_router()

_PAGE_SIZE = 100


@router.get("/runs")
def list_page(request: Request, agent: str = "", page: Annotated[int, Query(ge=1)] = 1) -> Response:
    everything = list_runs(runtime_of(request).store, caller_of(request).agent)
    runs = [run for run in everything if agent in ("", run.agent)]
    previous = _previous(runs)
    shown = runs[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]
    return render(
        request,
        "runs.html",
        runs=shown,
        choices=runs,
        previous=previous,
        agent=agent,
        agents=sorted({run.agent for run in everything if run.agent}),
        page=page,
        pages=-(-len(runs) // _PAGE_SIZE),
        url=url_of(request),
        **HELPERS,
    )


@router.get("/runs-diff")
def diff_page(request: Request, old: str = "", new: str = "") -> Response:
    if not (old and new):
        raise InputError("Choose an old and a new run to compare.")
    service = runtime_of(request)
    diff = compare_runs(load_run(service.store, old), load_run(service.store, new))
    known = {each.case.case_id for each in service.cases.select(Selection(agent=caller_of(request).agent))}
    return render(request, "runs_diff.html", diff=diff, known=known, **HELPERS)


def _previous(runs: list[RunSummary]) -> dict[str, str]:
    """The id of the same agent's run before each."""
    latest: dict[str | None, str] = {}
    previous = {}
    for run in reversed(runs):
        if run.agent in latest:
            previous[run.run_id] = latest[run.agent]
        latest[run.agent] = run.run_id
    return previous
