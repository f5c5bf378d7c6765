"""Checks for a caller who is restricted to one agent. Another agent's data gets the same reply as missing data.

The functions that take only a request are for the `agent_check` of an `AccessRule`.
"""

from collections.abc import Iterable

from starlette.requests import Request

from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.errors import ForbiddenError, NotFoundError
from canaryloop.regression.history.repository import agents_of_run
from canaryloop.regression.runs.models import Run
from canaryloop.review.cases.revisions import read_case
from canaryloop.service.http.access.caller import Caller, caller_of
from canaryloop.service.http.dependencies import runtime_of
from canaryloop.service.runtime import Runtime


def own_agent(request: Request) -> None:
    """Refuse a query that names another agent. Where it names none, the route must use the caller's agent."""
    for asked in request.query_params.getlist("agent"):
        caller_of(request).resolve_agent(asked)


def own_rollout(request: Request) -> None:
    """Require that all rollouts of the name are the caller's, since `number` reaches the earlier ones."""
    name = request.path_params["name"]
    _require_own(request, "rollout", name, runtime_of(request).rollouts.agents_of(name))


def own_item(request: Request) -> None:
    item_id = request.path_params["item_id"]
    with runtime_of(request).review_service.queue() as queue:
        _require_own(request, "review item", item_id, [row["agent"] for row in queue.rows([item_id])])


def own_case(request: Request) -> None:
    case_id = request.path_params["case_id"]
    with runtime_of(request).store.connection() as connection:
        stored = read_case(connection, case_id)
    _require_own(request, "case", case_id, [stored.case.agent] if stored else [])


def own_runs(request: Request) -> None:
    query = request.query_params
    for run_id in filter(None, [request.path_params.get("run_id"), *query.getlist("old"), *query.getlist("new")]):
        _require_own(request, "run", run_id, agents_of_run(runtime_of(request).store, run_id))


def check_may_start(runtime: Runtime, caller: Caller, wanted: RolloutRequest) -> None:
    """Refuse a rollout for another agent or under another agent's name, since a start closes that name's open one."""
    caller.resolve_agent(wanted.agent)
    if caller.agent and not all(map(caller.may_see, runtime.rollouts.agents_of(wanted.name))):
        raise ForbiddenError(f"Another agent's rollouts have the name {wanted.name!r}. Choose another.")


def check_may_save(runtime: Runtime, caller: Caller, run: Run) -> None:
    """Refuse a run of another agent or under the id of another agent's run, which saving would replace."""
    if not caller.may_see(run.agent):
        raise ForbiddenError(f"{caller.name!r} may send only runs whose cases are all of the agent {caller.agent!r}.")
    if caller.agent and not all(map(caller.may_see, agents_of_run(runtime.store, run.run_id))):
        raise ForbiddenError(f"Another agent's run has the id {run.run_id!r}. Nothing was changed.")


def _require_own(request: Request, noun: str, name: str, owners: Iterable[str | None]) -> None:
    if set(owners) != {agent := caller_of(request).agent}:
        raise NotFoundError(f"The agent {agent!r} has no {noun} {name!r}.")
