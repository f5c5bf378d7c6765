"""The public surface, as one line for each thing that a program can rely on.

`python -m tests.released.surface` adds what is new to surface.txt. It never takes a line out.
"""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path

import typer.main
from pydantic import BaseModel

import canaryloop_client
from canaryloop.monitoring.catalogue import CATALOGUE
from canaryloop.regression import api
from canaryloop.service.cli.main import app
from canaryloop.service.http.app import create_app
from canaryloop.service.runtime import Runtime
from canaryloop.settings import Settings
from canaryloop.streams.intake.sink import open_sink

FILE = Path(__file__).with_name("surface.txt")


def promised():
    return set(FILE.read_text().splitlines())


def surface(store):
    settings = Settings(stored_text="verbatim")
    described = create_app(Runtime(store, settings, open_sink(store, settings), None)).openapi()
    return {
        *routes(described["paths"]),
        *schemas(described["components"]["schemas"]),
        *commands("canaryloop", typer.main.get_command(app)),
        *(f"setting {name}" for name in Settings.model_fields),
        *(f"metric {each.name} {each.kind} {','.join(each.labels)}".strip() for each in CATALOGUE.values()),
        *(line for module in (canaryloop_client, api) for line in python_names(module)),
    }


def routes(paths):
    for path, methods in paths.items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            for each in operation.get("parameters", []):
                if each["in"] != "path":
                    yield from part(route, each["name"], required=each.get("required"))


def schemas(by_name):
    for name, schema in by_name.items():
        if schema.get("properties"):
            yield from (f"field {name}.{field}" for field in schema["properties"])


def commands(name, command):
    yield f"command {name}"
    for parameter in command.params:
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield from part(f"command {name}", flag, required=parameter.required)
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", each)


def python_names(module):
    for name in module.__all__:
        thing, whole = getattr(module, name), f"python {module.__name__}.{name}"
        yield whole
        if is_dataclass(thing):
            yield from (f"{whole}.{field.name}" for field in fields(thing))
        if inspect.isclass(thing) and issubclass(thing, BaseModel):
            yield from (f"{whole}.{field}" for field in thing.model_fields)
        elif name in ("Client", "Turn"):
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if not method.startswith("_"):
                    yield from arguments(f"{whole}.{method}", function)
        if inspect.isfunction(thing) or name in ("Client", "Command", "Endpoint"):
            yield from arguments(whole, thing)


def arguments(name, function):
    yield name
    given = (each for each in inspect.signature(function).parameters.values() if each.name != "self")
    for place, each in enumerate(given):
        positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        yield from part(name, f"{place}:{each.name}" if positional else each.name, required=each.default is each.empty)


def part(whole, name, *, required):
    """What is required may become optional, which adds a line. The reverse takes one away."""
    yield f"{whole} {name}"
    if not required:
        yield f"{whole} {name} optional"


if __name__ == "__main__":
    from canaryloop.store.opening import scratch_store

    with scratch_store() as scratch:
        FILE.write_text("".join(f"{line}\n" for line in sorted(promised() | surface(scratch))))
