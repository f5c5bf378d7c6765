"""Adds the pages and their assets to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.routing import Mount

from canaryloop.service.http.access.routing import GuardedWrapper
from canaryloop.service.http.access.rules import OPEN
from canaryloop.service.http.pages import (
    cases,
    cases_import,
    digest,
    doctor,
    overview,
    review_item,
    review_queue,
    rollout,
    runs,
    sign_in,
)
from canaryloop.service.http.pages.templating import STATIC


def add_pages(app: FastAPI) -> None:
    for pages in (overview, rollout, review_queue, review_item, cases, cases_import, runs, digest, doctor, sign_in):
        app.include_router(pages.router)
    app.routes.append(GuardedWrapper(Mount("/static", StaticFiles(directory=STATIC)), OPEN))
