"""Adds the pages and their assets to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from canaryloop.service.http.pages import (
    cases,
    digest,
    doctor,
    overview,
    review_item,
    review_queue,
    rollout,
    runs,
    sign_in,
)
from canaryloop.service.http.pages.rendering import FOLDER


def add_pages(app: FastAPI) -> None:
    """Each module of pages has a `router` from `page_router()`."""
    for pages in (overview, rollout, review_queue, review_item, cases, runs, digest, doctor, sign_in):
        app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=FOLDER / "static"))
