"""The FastAPI dependencies that give a route the runtime, its caller, and its query or body as a model."""

from typing import Annotated, Any, TypeVar

from fastapi import Body, Depends, Request
from pydantic import BaseModel, WrapValidator

from canaryloop.errors import validating
from canaryloop.service.http.access.caller import Caller, caller_of
from canaryloop.service.runtime import Runtime

Model = TypeVar("Model", bound=BaseModel)
# Unlike pydantic's SkipValidation, this keeps the model's name in the OpenAPI description.
_UNVALIDATED = WrapValidator(lambda value, _: value)


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


# These are coroutines, since FastAPI would hand a plain function to a thread.
async def _get_runtime(request: Request) -> Runtime:
    return runtime_of(request)


async def _get_caller(request: Request) -> Caller:
    return caller_of(request)


CurrentRuntime = Annotated[Runtime, Depends(_get_runtime)]
CurrentCaller = Annotated[Caller, Depends(_get_caller)]


class QueryReader:
    """A dependency that reads a model from the query string.

    Each field is read from one string, in which a repeated parameter is joined by commas. FastAPI's own reading takes
    no mappings, and keeps only one value of a repeated name.
    """

    def __init__(self, model: type[BaseModel], fills_agent: bool, signed: bool) -> None:
        self.model, self._fills_agent = model, fills_agent and "agent" in model.model_fields
        self._signed = signed

    async def __call__(self, request: Request, caller: CurrentCaller) -> BaseModel:
        given: dict[str, Any] = {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}
        if self._fills_agent and caller.agent:
            given["agent"] = caller.agent
        if self._signed and caller.name:
            given["by"] = caller.resolve_name(given.get("by"))
        return validate_parameters(self.model, given)


def from_query(model: type[BaseModel], *, fills_agent: bool = True, signed: bool = False) -> Any:
    """Return a dependency for `model` from the query.

    With `fills_agent`, `agent` is that of a caller who is restricted to one. With `signed`, `by` is the caller's name.
    """
    return Depends(QueryReader(model, fills_agent, signed))


def signed_body(model: type[BaseModel]) -> Any:
    """Return a dependency for `model` from a JSON body, with the caller's name as `reviewer` or `by`.

    The model may require that field, so it is validated only once the name is filled in.
    """
    (field,) = model.model_fields.keys() & {"reviewer", "by"}

    async def read(caller: CurrentCaller, body: Annotated[model, _UNVALIDATED, Body()]) -> BaseModel:  # type: ignore[valid-type]
        sent: Any = body
        if caller.name and isinstance(sent, dict):
            given = sent.get(field)
            sent = sent | {field: caller.resolve_name(None if given is None else str(given))}
        return validate_parameters(model, sent)

    return Depends(read)


def validate_parameters(model: type[Model], given: object) -> Model:
    """Validate as FastAPI does. Raise InputError with a sentence for each wrong parameter."""
    with validating("parameter"):
        return model.model_validate(given, from_attributes=True)
