"""The routes that sign a browser in with a token, and out again."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.errors import UnavailableError
from canaryloop.service.http.access.credentials import COOKIE, SIGN_IN_DURATION, Credentials
from canaryloop.service.http.access.rules import OPEN
from canaryloop.service.http.access.sign_outs import record_sign_out
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.rendering import page_router, render_sign_in
from canaryloop.service.http.pages.way_back import local_path

router = page_router()


@router.get("/sign-in")
@OPEN
def sign_in_form(request: Request, runtime: CurrentRuntime, then: str = "/") -> Response:
    if not runtime.settings.checks_callers:
        return RedirectResponse(local_path(then, "/"), 303)
    return render_sign_in(request, 200, then)


@router.post("/sign-in")
@OPEN
def sign_in(request: Request, runtime: CurrentRuntime, typed: PostedForm) -> Response:
    credentials, then = Credentials(runtime.settings), typed.get("then", "")
    caller = credentials.by_secret(typed.get("token", ""))
    if caller is None or caller.name is None:
        return render_sign_in(request, 401, then, "That is not one of this service's tokens.")
    if "read" not in caller.roles:
        return render_sign_in(request, 403, then, "The pages need the role read, which that token does not have.")
    response = RedirectResponse(local_path(then, "/"), 303)
    # The browser knows whether it uses TLS, which a proxy in front may have ended.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    seconds = int(SIGN_IN_DURATION.total_seconds())
    response.set_cookie(COOKIE, credentials.cookie_for(caller.name), seconds, secure=secure, httponly=True)
    return response


@router.post("/sign-out")
@OPEN
def sign_out(request: Request, runtime: CurrentRuntime) -> Response:
    """End the sign-in, for every copy of its cookie. If that fails, the browser keeps the cookie to try again."""
    if signed_in := Credentials(runtime.settings).read_cookie(request.cookies.get(COOKIE, "")):
        try:
            record_sign_out(runtime.store, signed_in)
        except UnavailableError:
            raise UnavailableError("You are still signed in, since ClickHouse failed. Try again shortly.") from None
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE, httponly=True)
    return response
