"""The Python API for regression runs. These names are public, and the package's other modules are not."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from inspect import isfunction
from os import PathLike
from pathlib import Path
from typing import Any

from canaryloop.errors import validating
from canaryloop.regression.agents.command import Command
from canaryloop.regression.agents.endpoint import Endpoint
from canaryloop.regression.agents.function import Function, NamedFunction
from canaryloop.regression.runs.run_file import read_run
from canaryloop.regression.runs.running import Options, choose_work
from canaryloop.regression.runs.summary import Summary
from canaryloop.review.cases.files import read_case_file
from canaryloop.review.cases.records import case_of
from canaryloop.settings import load_settings

__all__ = ["Command", "Endpoint", "Summary", "run", "run_async"]

_Path = str | PathLike[str]
_Cases = _Path | Iterable[dict[str, Any]]
_Agent = Callable[[dict[str, Any]], object] | str | Command | Endpoint


def run(
    cases: _Cases,
    agent: _Agent,
    out: _Path,
    *,
    config: _Path | None = None,
    against: _Path | None = None,
    recheck: _Path | None = None,
    **options: Any,
) -> Summary:
    """Run the cases as `regress run` does. The agent is a function, "module:function", a Command or an Endpoint.

    `against` is the old version's run. The agent is then called again on the cases that flipped, and the summary's
    `against` has the verdict. `recheck` is the new version's run. The agent and `out` are then the old version's, and
    it is called again on the cases that would block.

    The options are `version`, `repeat`, `concurrency`, `timeout`, `max_cost`, `resume` and `overwrite`. A mistake of
    the caller's raises CanaryloopError, and a fault of the agent's never does.
    """
    return asyncio.run(run_async(cases, agent, out, config=config, against=against, recheck=recheck, **options))


async def run_async(
    cases: _Cases,
    agent: _Agent,
    out: _Path,
    *,
    config: _Path | None = None,
    against: _Path | None = None,
    recheck: _Path | None = None,
    **options: Any,
) -> Summary:
    """Do what `run` does, in an event loop that is already running."""
    with validating("option"):
        checked = Options(**options)
    work = choose_work(*(None if path is None else read_run(Path(path)) for path in (against, recheck)))
    return await work(
        read_case_file(Path(cases)) if isinstance(cases, str | PathLike) else [case_of(each) for each in cases],
        NamedFunction(agent) if isinstance(agent, str) else Function(agent) if callable(agent) else agent,
        Path(out),
        load_settings(Path(config) if config else None),
        checked,
        logging.getLogger("canaryloop.regression").warning,
        target=_target(agent),
    )


def _target(agent: _Agent) -> str | None:
    if isinstance(agent, str):
        return agent
    return f"{agent.__module__}:{agent.__qualname__}" if isfunction(agent) else None
