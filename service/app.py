"""The web application: its routes, and their OpenAPI description."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from canaryloop.events import event_schema
from canaryloop.service.access.description import describe_access
from canaryloop.service.access.guard import Guard
from canaryloop.service.pages.site import add_pages
from canaryloop.service.problems import answer_errors
from canaryloop.service.prometheus.counters import TimeRequests
from canaryloop.service.rates import UNLIMITED, LimitRates
from canaryloop.service.routes import (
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
    operations,
    otlp,
    overview,
    plan,
    review,
    rollouts,
    runs,
)
from canaryloop.service.state import Service
from canaryloop.service.uploads import BoundUploads


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await service.entrance.sink.close()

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
    app.add_middleware(Guard, site=app, settings=service.settings)
    app.add_middleware(browser.BrowserCors, settings=service.settings)
    app.add_middleware(TimeRequests)
    app.add_middleware(BoundUploads)
    answer_errors(app)
    for routes in (
        events,
        otlp,
        langfuse,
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
    _describe_events(app)
    describe_access(app)
    _describe_limits(app)
    return app


def _describe_limits(app: FastAPI) -> None:
    problem = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, methods in app.openapi()["paths"].items():
        for operation in methods.values():
            refusals = {} if UNLIMITED.fullmatch(path) else {"429": "Too fast. Send it again after Retry-After."}
            if "requestBody" in operation:
                refusals |= {"400": "The body cannot be parsed.", "413": "The body is too large."}
            for status, description in refusals.items():
                operation["responses"].setdefault(status, {"description": description, "content": problem})


def _describe_events(app: FastAPI) -> None:
    """FastAPI never sees the event models, since it would refuse a whole body for one bad event."""
    schema = json.loads(json.dumps(event_schema()).replace("#/$defs/", "#/components/schemas/"))
    definitions = schema.pop("$defs")
    event = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    app.openapi()["components"]["schemas"] |= definitions | {"Event": event}
