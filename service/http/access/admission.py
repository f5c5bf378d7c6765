"""The checks that every request passes before its route reads or validates anything."""

import math
from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from canaryloop.errors import ForbiddenError, InputError, UnavailableError, UnknownCallerError
from canaryloop.service.http.access.caller import ANONYMOUS, Caller, SignIn, caller_of
from canaryloop.service.http.access.credentials import Credentials
from canaryloop.service.http.access.rate_limit import RateLimiter
from canaryloop.service.http.access.rules import AccessRule, RateKind, checked_by_route
from canaryloop.service.http.access.sign_outs import is_signed_out
from canaryloop.service.http.access.sites import SiteChecks, is_loopback
from canaryloop.service.http.middleware.uploads import set_body_limit
from canaryloop.settings import Settings
from canaryloop.sources import Route
from canaryloop.store.database import Store
from canaryloop.streams.intake.counters import IntakeCounters


class Admission:
    """Applies a route's access rule to a request."""

    def __init__(self, settings: Settings, store: Store, intake_counters: IntakeCounters) -> None:
        self._store = store
        self._sites, self._credentials = SiteChecks(settings), Credentials(settings)
        self._token_names, self._intake_counters = settings.tokens.keys(), intake_counters
        # The kinds are counted apart, so that a flood of one leaves the others alone.
        self._limiters: dict[RateKind, RateLimiter] = {
            "ingest": RateLimiter(settings.ingest_requests_per_second),
            "browser": RateLimiter(settings.browser_requests_per_second),
            "other": RateLimiter(settings.other_requests_per_second),
        }

    async def admit(self, request: Request, rule: AccessRule) -> Response | None:
        """Return None if the request may go on, or the reply for a caller that sends too fast.

        Any other refusal is raised, and uses up none of the rate. The caller is left in the scope for `caller_of`.
        """
        request.scope["caller"] = ANONYMOUS
        set_body_limit(request.scope, rule.largest_body)
        try:
            self._check_site(request, rule)
            request.scope["caller"] = await self._identify(request, rule)
            await _authorize(request, rule)
        except ForbiddenError as error:
            if rule.role and rule.source:
                self._count_refusal(request, source_of(request, rule.source), error)
            raise
        return self._limit_rate(request, rule)

    def _check_site(self, request: Request, rule: AccessRule) -> None:
        headers, peer = request.headers, _peer_of(request)
        self._sites.check_host(headers.get("host", ""))
        if (rule.changes_state or request.method not in ("GET", "HEAD", "OPTIONS")) and not rule.cross_site:
            self._sites.check_origin(headers)
        if headers.get("x-forwarded-proto") == "https" and (is_loopback(peer) or self._credentials.is_proxy(peer)):
            request.scope["scheme"] = "https"

    async def _identify(self, request: Request, rule: AccessRule) -> Caller:
        caller = self._credentials.identify(request.headers, _peer_of(request))
        if caller.sign_in and await self._has_ended(caller.sign_in, rule):
            caller = ANONYMOUS
        if caller is not ANONYMOUS or not rule.token_in_body:
            return caller
        # The request keeps the body for its route.
        try:
            await request.body()
        except ClientDisconnect:
            raise InputError("The connection closed before the whole body arrived.") from None
        with suppress(ValueError, RecursionError):
            match await request.json():
                case {"metadata": {"token": str(secret)}} if named := self._credentials.by_secret(secret):
                    return named
        raise UnknownCallerError("The hook's metadata has no `token`, or one that is not among the service's tokens.")

    async def _has_ended(self, sign_in: SignIn, rule: AccessRule) -> bool:
        """Return whether a cookie was signed out. While ClickHouse is away, only the routes open to all are served."""
        try:
            return await run_in_threadpool(is_signed_out, self._store, sign_in)
        except UnavailableError:
            if rule.role:
                # The cause names servers, and this caller may be a stranger.
                raise UnavailableError("Your sign-in cannot be checked, since ClickHouse failed.") from None
            return True

    def _count_refusal(self, request: Request, source: Route, error: ForbiddenError) -> None:
        """Count a refused sender for the doctor, keeping nothing that the sender chose."""
        caller = caller_of(request)
        if isinstance(error, UnknownCallerError):
            has_token = request.headers.get("authorization") or request.headers.get("x-api-key")
            self._intake_counters.refuse(source, "unknown_token" if has_token else "no_token")
        elif caller is ANONYMOUS:
            self._intake_counters.refuse(source, "other_site")
        else:
            # A proxy may name any user, but the settings name the tokens.
            token = caller.name if caller.name in self._token_names else ""
            self._intake_counters.refuse_role(source, caller.agent or "", token or "")

    def _limit_rate(self, request: Request, rule: AccessRule) -> Response | None:
        if rule.rate is None or not (wait := self._limiters[rule.rate].take(_peer_of(request))):
            return None
        if rule.source and rule.rate != "other":
            self._intake_counters.refuse(rule.source, "too_fast")
        reason = (
            f"This address sends more than the {self._limiters[rule.rate].per_second:,g} requests a second that the "
            f"setting {rule.rate}_requests_per_second allows. Send this one again shortly."
        )
        response = rule.encode_refusal(request, 429, reason)
        response.headers["Retry-After"] = str(math.ceil(wait))
        return response


def admission_of(request: Request) -> Admission:
    admission: Admission = request.app.state.admission
    return admission


def source_of(request: Request, declared: Route) -> Route:
    """Return the source of a request's events. Our Python client shares the route of plain events."""
    is_client = declared == "events" and request.headers.get("user-agent", "").startswith("canaryloop-client")
    return "client" if is_client else declared


async def _authorize(request: Request, rule: AccessRule) -> None:
    caller = caller_of(request)
    if rule.known_only:
        caller.require_known()
    if rule.role:
        caller.require(*rule.roles, for_all_agents=rule.agent_check is None)
        if caller.agent and rule.agent_check and rule.agent_check is not checked_by_route:
            await run_in_threadpool(rule.agent_check, request)


def _peer_of(request: Request) -> str:
    return request.client.host if request.client else ""
