"""The checks that every request passes before its route runs."""

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from canaryloop.errors import CanaryloopError, UnknownCallerError
from canaryloop.service.http.access.caller import STRANGER, Caller
from canaryloop.service.http.access.credentials import Credentials
from canaryloop.service.http.access.held_body import HeldBody
from canaryloop.service.http.access.rules import Rule
from canaryloop.service.http.access.sites import Sites, is_loopback
from canaryloop.service.http.access.table import Entry, Table
from canaryloop.service.http.pages.rendering import show_failure
from canaryloop.service.http.pages.sign_in import ask_to_sign_in
from canaryloop.service.http.problems import answer
from canaryloop.settings import Settings


class AdmitCallers:
    """Middleware. It leaves the caller in the scope, for `caller_of`."""

    def __init__(self, app: ASGIApp, site: FastAPI, settings: Settings) -> None:
        self._app = app
        self._table, self._sites, self._credentials = Table(site.routes), Sites(settings), Credentials(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        entry, parameters = self._table.find(scope["method"], scope["path"])
        body = HeldBody(scope, receive)
        scope["caller"] = STRANGER
        try:
            await self._admit(scope, entry.rule if entry else None, parameters, body)
        except CanaryloopError as error:
            # For the label of the request's metric.
            scope["route"] = entry
            await _refusal(Request(scope), entry, error)(scope, receive, send)
        else:
            await self._app(scope, body.receive, send)

    async def _admit(self, scope: Scope, rule: Rule | None, parameters: dict[str, str], body: HeldBody) -> None:
        """With no rule there is no route, which a known caller is left to hear from the router."""
        headers, peer = Headers(scope=scope), (scope.get("client") or [""])[0]
        self._sites.check_host(headers.get("host", ""))
        changes = scope["method"] not in ("GET", "HEAD", "OPTIONS") or (rule and rule.changes)
        if changes and not (rule and rule.cross_site):
            self._sites.check_origin(headers)
        if headers.get("x-forwarded-proto") == "https" and (is_loopback(peer) or self._credentials.is_proxy(peer)):
            scope["scheme"] = "https"

        caller = self._credentials.identify(headers, peer)
        if caller is STRANGER and rule and rule.token_in_body:
            caller = await self._identify_hook(body)
        scope["caller"] = caller
        if rule is None:
            caller.require_known()
        elif rule.role:
            caller.require(rule.role, for_all_agents=rule.narrowing is None)
            if caller.agent and rule.narrowing:
                await run_in_threadpool(_narrow, scope, rule, parameters)
            if caller.name and rule.signed:
                await self._sign(body, rule.signed, caller)

    async def _identify_hook(self, body: HeldBody) -> Caller:
        match await body.read_object():
            case {"metadata": {"token": str(secret)}} if caller := self._credentials.by_secret(secret):
                return caller
        raise UnknownCallerError("The hook's metadata has no `token`, or one that is not among the service's tokens.")

    async def _sign(self, body: HeldBody, field: str, caller: Caller) -> None:
        if (content := await body.read_object()) is not None:
            given = content.get(field)
            body.replace(content | {field: caller.signature(None if given is None else str(given))})


def _narrow(scope: Scope, rule: Rule, parameters: dict[str, str]) -> None:
    scope["path_params"] = parameters
    for step in rule.narrowing or ():
        step(Request(scope))
    del scope["path_params"]


def _refusal(request: Request, entry: Entry | None, error: CanaryloopError) -> Response:
    if not (entry and entry.is_page):
        return answer(request, error)
    if isinstance(error, UnknownCallerError):
        return ask_to_sign_in(request)
    return show_failure(request, answer(request, error))
