"""The page of one agent's trends: every metric over time, its spend and its tools."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.sessions.inventory import versions_by_agent
from canaryloop.errors import validating
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.figures import as_json
from canaryloop.service.http.pages.rendering import PAGE_SIZE, page_count, page_router, render
from canaryloop.service.http.pages.trends_charts import draw
from canaryloop.service.http.pages.trends_view import PageQuery, read_view, table_of

router = page_router()


@router.get("/trends")
@AccessRule("read", own_agent)
def show_trends(request: Request, runtime: CurrentRuntime, caller: CurrentCaller) -> HTMLResponse:
    """Show an agent's trends, or else the first agent's. A time that names no zone is in that of the pages."""
    given = {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}
    with validating("parameter"):
        query = PageQuery.model_validate(given, context=runtime.settings.review_time_zone)
    with runtime.store.connection() as connection:
        agents = list(filter(caller.may_see, versions_by_agent(connection)))
    if not (agents or query.agent):
        return render(request, "trends.html", view=None)
    query = query.model_copy(update={"agent": caller.resolve_agent(query.agent) or agents[0]})
    view = read_view(runtime.trends(query), query)
    table = table_of(view.panels[0]) if query.metric and view.panels else []
    return render(
        request,
        "trends.html",
        view=view,
        query=query,
        agents=agents,
        zone=runtime.settings.review_time_zone,
        draw=draw,
        as_json=as_json,
        table=table[(query.page - 1) * PAGE_SIZE : query.page * PAGE_SIZE],
        page=query.page,
        pages=page_count(len(table)),
    )
