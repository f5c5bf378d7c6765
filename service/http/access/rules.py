"""What each route asks of its caller. A route that is missing here is for admins of all agents."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request

from canaryloop.service.http.access.narrowing import (
    agent_if_given,
    agent_in_query,
    own_case,
    own_item,
    own_rollout,
    own_runs,
)
from canaryloop.settings.access import Role

Narrowing = tuple[Callable[[Request], None], ...]


@dataclass(frozen=True)
class Rule:
    role: Role | None
    """None lets anyone in."""
    narrowing: Narrowing | None = None
    """What holds a caller to its one agent before the route runs. With None, such a caller is refused."""
    signed: str | None = None
    """The field of the JSON body that says who acts. It is filled in with the caller's name."""
    token_in_body: bool = False
    changes: bool = False
    """It changes something although its method is GET."""
    cross_site: bool = False
    """Other sites' pages are meant to call it."""


# The route itself asks `caller_of`, since only it can read the agent, or it holds no agent's data.
_IN_ROUTE: Narrowing = ()
_QUERY: Narrowing = (agent_in_query,)
_ROLLOUT: Narrowing = (own_rollout,)
_ITEM: Narrowing = (own_item,)
_ITEM_PAGE: Narrowing = (own_item, agent_in_query)
_CASE: Narrowing = (own_case,)

_OPEN = Rule(None)
_INGEST = Rule("ingest", _IN_ROUTE)
UNLISTED = Rule("admin")

RULES: dict[str, Rule] = {
    # The same in every installation.
    "GET /openapi.json": _OPEN,
    "GET /docs": _OPEN,
    "GET /docs/oauth2-redirect": _OPEN,
    "GET /docs/assets/{path:path}": _OPEN,
    "GET /static/{path:path}": _OPEN,
    "GET /v1/events/schema": _OPEN,
    "GET /v1/browser/canaryloop.js": _OPEN,
    # Operations.
    "GET /healthz": _OPEN,
    "GET /readyz": _OPEN,
    "GET /metrics": Rule("read"),
    "POST /v1/rebuild": Rule("admin"),
    "POST /v1/backup": Rule("admin"),
    # Erasure.
    "DELETE /v1/users/{user_id:path}": Rule("admin", _QUERY),
    "DELETE /v1/sessions/{session_id:path}": Rule("admin", _QUERY),
    "GET /v1/erasures": Rule("admin", _QUERY),
    "POST /v1/erasures": Rule("admin"),
    # Events in. Browsers have signed tokens and allowed origins of their own.
    "POST /v1/browser/events": Rule(None, cross_site=True),
    "POST /v1/events": _INGEST,
    "POST /v1/traces": _INGEST,
    "POST /v1/logs": _INGEST,
    "GET /api/public/projects": _INGEST,
    "POST /api/public/otel/v1/traces": _INGEST,
    "POST /api/public/scores": _INGEST,
    "DELETE /api/public/scores/{score_id:path}": _INGEST,
    "POST /api/public/ingestion": _INGEST,
    **{f"{method} /api/public/{{rest:path}}": _INGEST for method in ("GET", "POST", "PUT", "PATCH", "DELETE")},
    "GET /info": _INGEST,
    **{f"POST {path}": _INGEST for path in ("/runs", "/runs/batch", "/runs/multipart", "/feedback", "/otel/v1/traces")},
    "PATCH /runs/{run_uuid}": _INGEST,
    "POST /sessions": _INGEST,
    "PATCH /sessions/{project_id}": _INGEST,
    **{f"{method} /feedback/{{feedback_id}}": _INGEST for method in ("PATCH", "DELETE")},
    **{f"{method} /{{rest:langsmith}}": _INGEST for method in ("GET", "POST", "PUT", "PATCH", "DELETE")},
    # Reports.
    "GET /v1/compare": Rule("read", _QUERY),
    "GET /v1/overview": Rule("read", _IN_ROUTE),
    "GET /v1/doctor": Rule("read", _QUERY),
    "GET /v1/plan": Rule("read", (agent_if_given,)),
    # Rollouts and gates.
    "GET /v1/rollouts": Rule("read", _IN_ROUTE),
    "GET /v1/rollouts/{name}": Rule("read", _ROLLOUT),
    "GET /v1/rollouts/{name}/report": Rule("read", _ROLLOUT),
    "GET /v1/rollouts/{name}/history": Rule("read", _ROLLOUT),
    "GET /v1/rollouts/{name}/gate": Rule("read", _ROLLOUT),
    "POST /v1/rollouts": Rule("admin", _IN_ROUTE),
    "POST /v1/rollouts/{name}/share": Rule("admin", _ROLLOUT),
    "POST /v1/rollouts/{name}/close": Rule("admin", _ROLLOUT),
    "POST /v1/rollouts/{name}/decision": Rule("admin", _ROLLOUT, signed="by"),
    "POST /v1/flagger/{name}/start": Rule("admin", _IN_ROUTE, token_in_body=True),
    "POST /v1/flagger/{name}/promote": Rule("read", _ROLLOUT, token_in_body=True),
    "POST /v1/flagger/{name}/rollback": Rule("read", _ROLLOUT, token_in_body=True),
    "POST /v1/flagger/{name}/close": Rule("admin", _ROLLOUT, token_in_body=True),
    # The review.
    "GET /v1/review/items": Rule("read", _QUERY),
    "GET /v1/review/items/{item_id}": Rule("read", _ITEM),
    "GET /v1/review/batch": Rule("read", _QUERY),
    "GET /v1/review/digest": Rule("read", _QUERY),
    "GET /v1/judge/labels": Rule("read", _QUERY),
    "POST /v1/review/next": Rule("review", _IN_ROUTE, signed="reviewer"),
    "POST /v1/review/items/{item_id}/reviews": Rule("review", _ITEM, signed="reviewer"),
    "POST /v1/review/items/{item_id}/skip": Rule("review", _ITEM, signed="reviewer"),
    "POST /v1/review/items/{item_id}/undo": Rule("review", _ITEM, signed="reviewer"),
    "POST /v1/review/items/{item_id}/split": Rule("review", _ITEM, signed="reviewer"),
    # Cases and runs.
    "GET /v1/cases": Rule("read", _QUERY),
    "GET /v1/case-list": Rule("read", _QUERY),
    "GET /v1/case-coverage": Rule("read", _QUERY),
    "GET /v1/cases/{case_id:path}": Rule("read", _CASE),
    "POST /v1/case-imports": Rule("review", _QUERY),
    "POST /v1/cases": Rule("review", _IN_ROUTE, signed="by"),
    "PATCH /v1/cases/{case_id:path}": Rule("review", _CASE, signed="by"),
    "POST /v1/cases/{case_id:path}/retire": Rule("review", _CASE, signed="by"),
    "POST /v1/cases/{case_id:path}/restore": Rule("review", _CASE, signed="by"),
    "GET /v1/runs": Rule("read", _QUERY),
    "GET /v1/runs/{run_id:path}": Rule("read", (own_runs,)),
    "POST /v1/runs": Rule("review", _IN_ROUTE),
    # Pages.
    "GET /sign-in": _OPEN,
    "POST /sign-in": _OPEN,
    "POST /sign-out": _OPEN,
    "GET /": Rule("read", _IN_ROUTE),
    "GET /rollouts/{name}": Rule("read", _ROLLOUT),
    "GET /review": Rule("read", _QUERY),
    "GET /review/next": Rule("review", _QUERY, changes=True),
    "GET /review/name": Rule("review", _IN_ROUTE),
    "POST /review/name": Rule("review", _IN_ROUTE),
    "GET /review/items/{item_id}": Rule("read", _ITEM_PAGE),
    "POST /review/items/{item_id}": Rule("review", _ITEM_PAGE),
    "POST /review/items/{item_id}/skip": Rule("review", _ITEM_PAGE),
    "POST /review/items/{item_id}/undo": Rule("review", _ITEM_PAGE),
    "POST /review/items/{item_id}/split": Rule("review", _ITEM_PAGE),
    "GET /cases": Rule("read", _QUERY),
    "GET /cases-coverage": Rule("read", _QUERY),
    "GET /cases-import": Rule("review", _QUERY),
    "POST /cases-import": Rule("review", _IN_ROUTE),
    "GET /cases-add": Rule("review", _QUERY),
    "POST /cases-add": Rule("review", _IN_ROUTE),
    "GET /cases/{case_id:path}": Rule("read", _CASE),
    "POST /cases/{case_id:path}": Rule("review", _CASE),
    "GET /runs": Rule("read", _QUERY),
    "GET /runs-diff": Rule("read", (own_runs,)),
    "GET /digest": Rule("read", _QUERY),
    "GET /doctor": Rule("read", _QUERY),
}
