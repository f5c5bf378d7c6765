"""Renders the forms of the case pages, and fills in their author and agent."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.errors import ConflictError
from canaryloop.review.cases.requests import Changed
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.pages.cases_form import OTHERS
from canaryloop.service.http.pages.forms import FormError
from canaryloop.service.http.pages.rendering import remember_reviewer, render, reviewer_of
from canaryloop.service.http.pages.templating import link


def render_form(
    request: Request, template: str, values: Mapping[str, str], error: Exception | None = None, **context: Any
) -> Response:
    values = {"by": reviewer_of(request) or ""} | dict(values)
    if caller_of(request).name:
        # The form then asks for no name.
        del values["by"]
    return render(
        request,
        template,
        200 if error is None else 409 if isinstance(error, ConflictError) else 422,
        values=values,
        errors=error.errors if isinstance(error, FormError) else {},
        problem="Nothing was saved. See the marked fields." if isinstance(error, FormError) else str(error or ""),
        others=OTHERS,
        **context,
    )


def show_saved(saved: Changed, action: str, by: str) -> Response:
    """Redirect to the case's page, which then says what was saved."""
    done = action if saved.changed else "nothing"
    response = RedirectResponse(link("/cases", saved.case.case_id, done=done, revision=saved.revision), 303)
    remember_reviewer(response, by)
    return response


def prefilled(request: Request) -> dict[str, str]:
    """Return the values of an empty form: those of the query, with the agent to which the caller is restricted."""
    agent = caller_of(request).agent
    return dict(request.query_params) | ({"agent": agent} if agent else {})


def with_author(request: Request, typed: Mapping[str, str]) -> dict[str, str]:
    return dict(typed) | {"by": caller_of(request).resolve_name(typed.get("by")) or ""}
