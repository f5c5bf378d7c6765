"""Assembles the web application from its middleware, routes and pages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from canaryloop.service.http.access.admission import Admission
from canaryloop.service.http.access.routing import GuardedWrapper, enforce_rules
from canaryloop.service.http.access.rules import OPEN
from canaryloop.service.http.api import (
    browser,
    cases,
    erasures,
    events,
    flagger,
    gates,
    judge,
    langfuse,
    langsmith,
    operations,
    otlp,
    prefilled_tools,
    reports,
    review,
    rollouts,
    runs,
    sessions,
    sql,
    trends,
)
from canaryloop.service.http.middleware.cors import PathCorsMiddleware
from canaryloop.service.http.middleware.timing import TimingMiddleware
from canaryloop.service.http.middleware.uploads import UploadLimitMiddleware
from canaryloop.service.http.openapi import complete_description
from canaryloop.service.http.pages.site import add_pages
from canaryloop.service.http.probes import NO_TELEMETRY, probe_router
from canaryloop.service.http.problems import add_error_handlers
from canaryloop.service.runtime import Runtime
from canaryloop.service.scrape import FrontEndCollector

_INTAKE = (events, browser, otlp, langfuse, langsmith)
_API = (
    *(reports, sessions, trends, sql, rollouts, gates, flagger),
    *(review, judge, cases, prefilled_tools, runs, erasures, operations),
)


def create_app(runtime: Runtime) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await runtime.sink.writer.close()

    app = FastAPIOffline(
        title="canaryloop",
        summary="Online feedback and canary monitoring for LLM agents",
        version=version("canaryloop"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        # Swagger UI would otherwise show its maker's validator the address of this service.
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=NO_TELEMETRY,
    )
    app.state.runtime, settings = runtime, runtime.settings
    # The routes so far are those of the API's description, which is the same in every installation.
    app.routes[:] = [GuardedWrapper(route, OPEN) for route in app.routes]
    for module in (*_INTAKE, *_API):
        app.include_router(module.router)
    app.include_router(probe_router(lambda: runtime.sink.check_ready(), FrontEndCollector(runtime)))
    add_pages(app)
    enforce_rules(app, Admission(settings, runtime.store, runtime.intake_counters))
    origins = settings.browser_origins if settings.browser_secret else ()
    app.add_middleware(PathCorsMiddleware, path=browser.EVENTS_PATH, origins=origins)
    app.add_middleware(TimingMiddleware)
    app.add_middleware(UploadLimitMiddleware)
    add_error_handlers(app)
    complete_description(app)
    return app
