"""The route that runs an admin's read-only query."""

from canaryloop.analysis.sql.query import SqlRequest, SqlResult, run_query
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.problems import problems

router = guarded_router(tags=["sql"])

_PROBLEMS = {
    422: "The query is wrong, is not allowed, or passed a limit.",
    503: "Another query is running, or storage is unavailable.",
}


# A token for one agent is refused. A view of its rows would not do, since an error can quote a row that the view hides.
@router.post("/v1/sql", responses=problems(_PROBLEMS))
@AccessRule("admin")
def query(runtime: CurrentRuntime, body: SqlRequest) -> SqlResult:
    """Run one read-only query on the views `sessions`, `turns` and `eval_result`, once events are settled."""
    runtime.pipeline.settle()
    return run_query(runtime.store, runtime.settings, body)
