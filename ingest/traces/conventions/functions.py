"""Reads the arguments of a traced function, which decorators write as `args` and `kwargs`."""

from collections.abc import Callable
from typing import Any

from canaryloop.ingest.traces.messages.chat import QUESTION_KEYS


def is_function_call(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"args", "kwargs"}


def question_of(call: dict[str, Any], may_be_asked: Callable[[Any], bool] = lambda _: True) -> object:
    """Return what holds the question, or None where it could be any of several arguments.

    A session's id in its place would make each turn a re-ask.
    """
    args, kwargs = _arguments(call)
    if not kwargs.keys().isdisjoint(QUESTION_KEYS):
        return kwargs
    given = [*args, *(value for name, value in kwargs.items() if not name.endswith(("_id", "Id")))]
    candidates = [value for value in given if isinstance(value, str | list | dict) and may_be_asked(value)]
    return {"question": candidates[0]} if len(candidates) == 1 else None


def tool_arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments as one object, in which those without a name go by their position."""
    args, kwargs = _arguments(call)
    return {str(position): value for position, value in enumerate(args)} | kwargs


def _arguments(call: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = call["args"], call["kwargs"]
    return args if isinstance(args, list) else [args], kwargs if isinstance(kwargs, dict) else {}
