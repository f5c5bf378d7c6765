"""Renders the forms of the case pages, and fills in their author and agent."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from canaryloop.errors import ConflictError
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.pages.cases_form import OTHERS
from canaryloop.service.http.pages.forms import FormError
from canaryloop.service.http.pages.rendering import render, reviewer_of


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
        conflict=isinstance(error, ConflictError),
        others=OTHERS,
        **context,
    )


def prefilled(request: Request) -> dict[str, str]:
    """Return the values of an empty form: those of the query, with the agent to which the caller is restricted."""
    agent = caller_of(request).agent
    return dict(request.query_params) | ({"agent": agent} if agent else {})


def with_author(request: Request, typed: Mapping[str, str]) -> dict[str, str]:
    return dict(typed) | {"by": caller_of(request).resolve_name(typed.get("by")) or ""}
