"""The page of one rollout: its verdict, the evidence, its causes, and the conversations that show the harm."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.rollouts.examples import find_examples
from canaryloop.review.models import Filters
from canaryloop.service.http.access.ownership import own_rollout
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.pages.advice import command_line, read_advice
from canaryloop.service.http.pages.harm import canary_sessions, failed_guard, harmed_segment, troubled_guards
from canaryloop.service.http.pages.rendering import page_router, render, url_of
from canaryloop.service.http.pages.report import figures_of, trends_of

router = page_router()
_HISTORY_POINTS = 100
_FAILURES_SHOWN = 5


@router.get("/rollouts/{name}")
@AccessRule("read", own_rollout)
def show_rollout(
    request: Request, runtime: CurrentRuntime, name: str, number: int | None = None, guard: str = ""
) -> HTMLResponse:
    """Show a rollout. `guard` names the metric whose sessions are shown, in place of the one that failed."""
    report = runtime.rollouts.report(name, number)
    history = runtime.rollouts.history(name, report.number, _HISTORY_POINTS)
    segment, timeline = harmed_segment(report), runtime.timelines.of(history)
    with runtime.store.connection() as connection:
        at_rollback = runtime.rollouts.report_at_rollback(connection, report)
        failed = failed_guard(at_rollback) if at_rollback else failed_guard(report, segment)
        metric = guard if guard in report.metrics else failed
        advice = read_advice(connection, report)
        examples = find_examples(connection, runtime.settings, report, metric, canary_sessions(report, metric, segment))
    return render(
        request,
        "rollout.html",
        report=report,
        history=history,
        advice=advice,
        command=advice.command and command_line(advice, report, url_of(request)),
        figures=figures_of(report),
        timeline=timeline,
        trends=trends_of(report, timeline),
        causes=runtime.explain_rollout(report),
        examples=examples,
        troubled=list(dict.fromkeys([failed, *troubled_guards((segment or report).metrics)])),
        segment=segment,
        failures=runtime.review_service.items(
            Filters(agent=report.agent, version=report.canary), "open", _FAILURES_SHOWN
        ),
        now=runtime.clock(),
    )
