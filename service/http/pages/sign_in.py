"""Signing in to the pages with a token, and out again."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.service.http.access.credentials import COOKIE, SIGN_IN_LASTS, Credentials
from canaryloop.service.http.pages.forms import Posted
from canaryloop.service.http.pages.rendering import own_path, page_router, path_of, render
from canaryloop.service.runtime import runtime_of

router = page_router()


@router.get("/sign-in")
def sign_in_form(request: Request, then: str = "/") -> Response:
    if not runtime_of(request).settings.checks_callers:
        return RedirectResponse(own_path(then, "/"), 303)
    return _form(request, 200, then)


@router.post("/sign-in")
def sign_in(request: Request, typed: Posted) -> Response:
    credentials, then = Credentials(runtime_of(request).settings), typed.get("then", "")
    caller = credentials.by_secret(typed.get("token", ""))
    if caller is None or caller.name is None:
        return _form(request, 401, then, "That is not one of this service's tokens.")
    if "read" not in caller.roles:
        return _form(request, 403, then, "That token can only send events. The pages need the role read.")
    response = RedirectResponse(own_path(then, "/"), 303)
    # The browser knows whether it uses TLS, which a proxy in front may have ended.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    seconds = int(SIGN_IN_LASTS.total_seconds())
    response.set_cookie(COOKIE, credentials.cookie_for(caller.name), seconds, secure=secure, httponly=True)
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE, httponly=True)
    return response


def ask_to_sign_in(request: Request) -> Response:
    """In the place of the page that was asked for, to which it then leads."""
    if request.method == "GET":
        return _form(request, 401, path_of(request))
    return _form(request, 401, "/", "You are not signed in, so nothing was saved. Sign in, go back and send it again.")


def _form(request: Request, status: int, then: str, error: str | None = None) -> Response:
    response = render(request, "sign_in.html", status, then=then, error=error)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
