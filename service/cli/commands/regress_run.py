import signal
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from canaryloop.errors import InputError, validating
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.flags import Config, Json, Url, given
from canaryloop.service.cli.commands.regress_runs import open_run
from canaryloop.service.cli.console import progress_bar, tell
from canaryloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from canaryloop.regression.agents.contract import Agent
    from canaryloop.regression.runs.summary import Summary

_Many = list[str] | None


def run(
    cases: Annotated[str, Option(metavar="FILE_OR_URL", help="A file of cases, or the service's address.")],
    out: Annotated[Path, Option(metavar="FILE", help="The run's file.")],
    command: Annotated[str | None, Option(metavar="CMD", help="The agent, as a shell command.")] = None,
    function: Annotated[
        str | None, Option("--callable", metavar="MODULE:FUNCTION", help="The agent, as a sync or async function.")
    ] = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help="The agent, as an address that takes a POST.")] = None,
    header: Annotated[_Many, Option(metavar="'NAME: VALUE'", help="For the endpoint. Repeatable.")] = None,
    version: Annotated[str | None, Option(metavar="NAME", help="The version under test.")] = None,
    against: Annotated[
        str | None,
        Option(metavar="OLD", help="The old version's run, as a file or run:ID. Confirms each case that fails since."),
    ] = None,
    recheck: Annotated[
        str | None,
        Option(metavar="NEW", help="The new version's run. Calls the old version again on each case that would block."),
    ] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's cases.")] = None,
    case: Annotated[_Many, Option(metavar="ID", help="Only this case; * stands for any text. Repeatable.")] = None,
    scenario: Annotated[_Many, Option(metavar="NAME", help="Only this scenario. Repeatable.")] = None,
    difficulty: Annotated[_Many, Option(metavar="NAME", help="Only this difficulty. Repeatable.")] = None,
    tag: Annotated[_Many, Option("--tag", metavar="TAG", help="Only cases with this tag. Repeatable.")] = None,
    must_pass: Annotated[bool, Option("--must-pass", help="Only the must_pass cases.")] = False,
    repeat: Annotated[int | None, Option(metavar="N", help="Try each wording N times. Default: 1.")] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Calls at a time. Default: 4.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For one call. Default: 120.")] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Start no call once this command has spent so much.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep the file's attempts, and run only the cases that it lacks or that changed.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file, whatever it holds.")] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if a case failed or is unstable.")] = False,
    url: Url = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Run cases against an agent, and check its answers.

    With --against, the agent is called again on each case that passed in OLD and now fails, until it is clear whether
    the case fell or only wavers. With --recheck, the agent and --out are the old version's, and the calls show whether
    it passed those cases only by luck.

    Exits with 0 once every case is decided, passed or not, since `regress diff` is the gate. Exits with 3 if the run
    is unfinished, a check is undecided, or a case is still to be confirmed.
    """
    import asyncio

    from canaryloop.regression.runs.running import Options, choose_work
    from canaryloop.regression.runs.selection import Filters
    from canaryloop.service.cli.commands.cases_source import load_cases, service_in
    from canaryloop.service.cli.terminal.run import print_recheck, print_summary

    with validating("option"):
        limits = given(repeat=repeat, concurrency=concurrency, timeout=timeout, max_cost=max_cost)
        options = Options(version=version, resume=resume, overwrite=overwrite, **limits)
    settings = load_settings(config)
    tested = _agent(command, function, endpoint, header or [], settings)
    filters = Filters(agent, case or (), scenario or (), difficulty or (), tag or (), must_pass)
    chosen = filters.apply(load_cases(cases, agent, config))
    source = service_in(cases)
    service = Service(url or (source[0] if source else None), config=config)
    work = choose_work(*(None if name is None else open_run(name, service) for name in (against, recheck)))
    with progress_bar("Running cases") as progress:
        running = work(chosen, tested, out, settings, options, tell, progress, target=command or function or endpoint)
        summary = asyncio.run(_until_signal(running))
    if isinstance(summary, int):
        tell(f"Interrupted. The attempts that ended are in {out}, and --resume goes on from there.")
        raise Exit(128 + summary)
    if as_json:
        print_json(summary.model_dump(mode="json"))
    elif recheck is not None:
        print_recheck(summary, out)
    else:
        print_summary(summary, out)
    if strict and (summary.results["failed"] or summary.results["unstable"]):
        raise Exit(1)
    if not summary.complete:
        raise Exit(3)


def _agent(
    command: str | None, function: str | None, endpoint: str | None, headers: list[str], settings: Settings
) -> "Agent":
    if sum(each is not None for each in (command, function, endpoint)) != 1:
        raise InputError("Name the agent with one of --command, --callable and --endpoint.")
    if headers and endpoint is None:
        raise InputError("--header is for --endpoint.")
    if command is not None:
        from canaryloop.regression.agents.command import Command

        return Command(command)
    if function is not None:
        from canaryloop.regression.agents.function import NamedFunction

        return NamedFunction(function)
    from canaryloop.regression.agents.endpoint import Endpoint

    if not all(":" in header for header in headers):
        raise InputError("A header must look like 'Name: value', on one line.")
    standing = {name: value.get_secret_value() for name, value in settings.endpoint_headers.items()}
    return Endpoint(endpoint or "", standing | dict(header.split(":", 1) for header in headers))


async def _until_signal(work: "Awaitable[Summary]") -> "Summary | int":
    """Return the summary, or the number of the signal that cancelled the run, which also stops the agent."""
    import asyncio

    task, caught = asyncio.ensure_future(work), []

    def cancel(number: int) -> None:
        caught.append(number)
        if len(caught) == 1:
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, cancel, number)
    try:
        return await task
    except asyncio.CancelledError:
        return caught[0]
