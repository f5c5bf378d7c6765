"""The web application: its middleware, routes and pages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from canaryloop.monitoring.counters import TimeRequests
from canaryloop.service.http.access.admission import AdmitCallers
from canaryloop.service.http.api import (
    browser,
    cases,
    compare,
    doctor,
    erasures,
    events,
    flagger,
    gates,
    judge,
    langfuse,
    langsmith,
    operations,
    otlp,
    overview,
    plan,
    review,
    rollouts,
    runs,
)
from canaryloop.service.http.openapi import complete_description
from canaryloop.service.http.pages.site import add_pages
from canaryloop.service.http.problems import answer_errors
from canaryloop.service.http.rate_limit import LimitRates
from canaryloop.service.http.refused_callers import CountRefusedCallers
from canaryloop.service.http.uploads import BoundUploads
from canaryloop.service.runtime import Runtime


def create_app(service: Runtime) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await service.sink.writer.close()

    app = FastAPIOffline(
        title="canaryloop",
        summary="Online feedback and canary monitoring for LLM agents",
        version=version("canaryloop"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/assets",
        # Swagger UI would otherwise show its maker's validator the address of this service.
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.add_middleware(LimitRates, service=service)
    app.add_middleware(AdmitCallers, site=app, settings=service.settings)
    app.add_middleware(CountRefusedCallers, service=service)
    app.add_middleware(browser.BrowserCors, settings=service.settings)
    app.add_middleware(TimeRequests)
    app.add_middleware(BoundUploads)
    answer_errors(app)
    for routes in (
        events,
        otlp,
        langfuse,
        langsmith,
        compare,
        overview,
        doctor,
        plan,
        rollouts,
        gates,
        flagger,
        review,
        judge,
        cases,
        runs,
        erasures,
        operations,
    ):
        app.include_router(routes.router)
    app.include_router(browser.router)
    add_pages(app)
    complete_description(app)
    return app
