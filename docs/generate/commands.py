"""Describes every command and its flags, from the same texts that `--help` shows."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any

from typer.main import get_command

from canaryloop.service.cli.main import app
from docs.generate.markdown import literal_values, table

# The page's introduction explains these once.
_COMMON_FLAGS = {"--config", "--url", "--json"}


def command_sections() -> Iterator[str]:
    root: Any = get_command(app)
    for name, command in sorted(root.commands.items()):
        yield from _describe([name], command)


def _describe(words: list[str], command: Any) -> Iterator[str]:
    yield f"{'#' * (len(words) + 1)} {' '.join(words)}\n\n{cleandoc(command.help)}\n\n"
    common = [_spelling(each) for each in command.params if each.opts[0] in _COMMON_FLAGS]
    own = [each for each in command.params if each.opts[0] not in _COMMON_FLAGS and not each.hidden]
    if own:
        yield table(("Argument", "Meaning"), ((f"`{_spelling(each)}`", _meaning(each)) for each in own))
    if shown := [f"`{flag}`" for flag in common if not flag.startswith("--config")]:
        yield f"It {'also ' if own else ''}takes {' and '.join(shown)}.\n\n"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _describe([*words, name], subcommand)


def _spelling(parameter: Any) -> str:
    choices = "|".join(literal_values(parameter.type_descriptor.annotation))
    value = parameter.metavar or choices or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return str(value)
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _meaning(parameter: Any) -> str:
    is_required_flag = parameter.required and parameter.param_type_name == "option"
    return f"{parameter.help or ''}{' Required.' if is_required_flag else ''}".strip()
