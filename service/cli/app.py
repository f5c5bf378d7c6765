"""A Typer application whose commands can share groups of flags."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from typer import Typer
from typer.core import TyperGroup


class App(Typer):
    """A group of commands. A command's parameter whose type is a dataclass stands for one flag for each field."""

    def __init__(self, default_command: str | None = None, **options: Any) -> None:
        if default_command:
            options["cls"] = _group_with_default(default_command)
        super().__init__(no_args_is_help=True, rich_markup_mode=None, **options)

    def command(self, *arguments: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*arguments, **options)
        return lambda function: register(_with_groups_expanded(function))


def _group_with_default(name: str) -> type[TyperGroup]:
    """Return a kind of group that runs the command `name` if it is given only flags, or nothing."""

    class Group(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            names_none = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
            return super().parse_args(ctx, [name, *args] if names_none else args)

    return Group


def _with_groups_expanded(function: Callable[..., None]) -> Callable[..., None]:
    own = dict(signature(function).parameters)
    groups: dict[str, Any] = {
        name: own.pop(name).annotation for name in list(own) if is_dataclass(own[name].annotation)
    }
    flags = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(function)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{flag: values.pop(flag) for flag in flags[name]})
        function(**values)

    parameters = [each for group in (own, *flags.values()) for each in group.values()]
    vars(run)["__signature__"] = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters])
    return run
