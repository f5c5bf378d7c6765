"""How every agent is doing."""

from fastapi import APIRouter, Request

from canaryloop.errors import UnavailableError
from canaryloop.monitoring.overview import Overview, read_overview
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["reports"])


@router.get("/v1/overview", responses=problems({503: "There is none yet, or ClickHouse failed."}))
def get_overview(request: Request) -> Overview:
    """Each agent's recent quality by version, its spend and its review work, as last measured."""
    with runtime_of(request).store.connection() as connection:
        overview = read_overview(connection)
    if overview is None:
        raise UnavailableError("The first overview is still being measured. Ask again in a few seconds.")
    return overview.of(caller_of(request).agent)
