"""Holds a caller to its one agent. What is another's gets the same answer as what does not exist."""

from collections.abc import Iterable
from urllib.parse import urlencode

from starlette.requests import Request

from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.errors import ForbiddenError, NotFoundError
from canaryloop.regression.history.repository import agents_of_run
from canaryloop.regression.runs.models import Run
from canaryloop.review.cases.revisions import read_case
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.runtime import runtime_of


def agent_in_query(request: Request) -> None:
    """The route then reads the caller's agent from the query, whether or not it was sent."""
    agent_if_given(request)
    others = [(name, value) for name, value in request.query_params.multi_items() if name != "agent"]
    request.scope["query_string"] = urlencode([*others, ("agent", caller_of(request).agent)]).encode()


def agent_if_given(request: Request) -> None:
    for asked in request.query_params.getlist("agent"):
        caller_of(request).own_agent(asked)


def own_rollout(request: Request) -> None:
    """A name is an agent's only while all its rollouts are, since `number` reaches the earlier ones."""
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


def check_start(request: Request, wanted: RolloutRequest) -> None:
    """A start closes what is open under its name."""
    caller = caller_of(request)
    caller.own_agent(wanted.agent)
    if caller.agent and not all(map(caller.sees, runtime_of(request).rollouts.agents_of(wanted.name))):
        raise ForbiddenError(f"Another agent's rollouts have the name {wanted.name!r}. Choose another.")


def check_run(request: Request, run: Run) -> None:
    """A run replaces the one of its id."""
    caller = caller_of(request)
    if not caller.sees(run.agent):
        raise ForbiddenError(f"{caller.name!r} may send only runs whose cases are all of the agent {caller.agent!r}.")
    if caller.agent and not all(map(caller.sees, agents_of_run(runtime_of(request).store, run.run_id))):
        raise ForbiddenError(f"Another agent's run has the id {run.run_id!r}. Nothing was changed.")


def _require_own(request: Request, noun: str, name: str, owners: Iterable[str | None]) -> None:
    if set(owners) != {agent := caller_of(request).agent}:
        raise NotFoundError(f"The agent {agent!r} has no {noun} {name!r}.")
