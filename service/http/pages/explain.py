"""The page that explains why a metric was worse in a span of time."""

from fastapi import Request, Response

from canaryloop.analysis.explanation.spans import SpanQuestion
from canaryloop.analysis.metrics.definitions import METRICS
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.errors import validating
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.rendering import page_router, render
from canaryloop.service.http.pages.templating import sessions_link

router = page_router()


@router.get("/explain")
@AccessRule("read", own_agent)
def explanation_page(request: Request, runtime: CurrentRuntime, caller: CurrentCaller) -> Response:
    """Take the parameters of `/v1/explain`. A time that names no zone is in the zone of the pages."""
    query, zone = request.query_params, runtime.settings.review_time_zone
    given = {name: ",".join(query.getlist(name)) for name in query if query[name]}
    with validating("parameter"):
        question = SpanQuestion.model_validate(given | ({"agent": caller.agent} if caller.agent else {}), context=zone)
    found = runtime.explain(question)
    spans = []
    for heading, span in (("Baseline", found.baseline), ("Span", found.span)):
        chosen = SessionFilter(version=found.version, since=span.since, until=span.until, where=found.where)
        spans.append((heading, span, sessions_link(found.agent, chosen.showing(found.metric))))
    kept = {"agent": found.agent} | {name: given[name] for name in ("where", "better") if name in given}
    metrics = dict.fromkeys([*(metric.key for metric in METRICS), found.metric])
    context = {"found": found, "question": question, "spans": spans, "kept": kept, "metrics": metrics, "zone": zone}
    return render(request, "explain.html", 200, **context)
