from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from canaryloop.errors import InputError
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.flags import Config, Json, given
from canaryloop.service.cli.console import progress_bar, tell
from canaryloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from canaryloop.regression.judge.batches import Progress
    from canaryloop.regression.judge.judging import Judge

judge = App(help="Measure the judge, and have it compare two runs.")

_Result = TypeVar("_Result")
RubricFlag = Annotated[
    str | None,
    typer.Option("--rubric", metavar="NAME_OR_FILE", help="quality, faithfulness or a file. Default: judge_rubric."),
]


@judge.command()
def calibrate(
    service: Service,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Labelled answers. Default: the service's review decisions.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's review decisions.")] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="How many of the latest decisions. Default: 300.")
    ] = None,
    rubric: RubricFlag = None,
) -> None:
    """Measure agreement, kappa and bias toward length, and keep them for later runs.

    Exits with 1 if runs will warn of this judge, or if an answer was not judged.
    """
    from canaryloop.regression.judge import calibrating
    from canaryloop.regression.judge.calibrations import read_calibrations, save_calibration
    from canaryloop.regression.judge.labels import Labelled, read_labels
    from canaryloop.service.cli.terminal.judge import print_calibration

    if file and given(agent=agent, limit=limit, url=service.url):
        raise InputError("--agent, --limit and --url choose review decisions, so they cannot go with a file.")
    settings = _settings(service.config, rubric)
    read_calibrations(settings.judge_calibration_file)  # A damaged file is found before anything is spent.
    if file:
        source, labelled = file.name, read_labels(file, tell)
    else:
        reply = service.get("/v1/judge/labels", agent=agent, limit=limit)
        source, labelled = "the review decisions", [Labelled.model_validate(each) for each in reply["labels"]]
    measured = _with_judge(settings, lambda judge, progress: calibrating.calibrate(judge, labelled, source, progress))
    save_calibration(settings.judge_calibration_file, measured.calibration)
    warning = measured.calibration.warning(settings.judge_min_agreement)
    if service.as_json:
        shown = measured.model_dump(mode="json")
        print_json(shown.pop("calibration") | shown | {"warning": warning})
    else:
        print_calibration(measured, warning)
        tell(f"Saved in {settings.judge_calibration_file}.")
    if warning or measured.calibration.counts.not_judged:
        raise typer.Exit(1)


@judge.command()
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A file that `regress run` wrote.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The new version's run.")],
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cases, to show the judge their history and references.")
    ] = None,
    rubric: RubricFlag = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Ask which run has the better answer to each case, in both orders. A disagreement is a tie.

    Exits with 1 if a case was not judged, and otherwise with 0 whichever run wins.
    """
    from canaryloop.regression.judge.pairwise import compare_runs
    from canaryloop.regression.runs.run_file import read_run
    from canaryloop.review.cases.files import read_case_file
    from canaryloop.service.cli.terminal.judge import print_preference

    settings = _settings(config, rubric)
    compared = read_run(old), read_run(new), read_case_file(cases, note=tell) if cases else None
    preference = _with_judge(settings, lambda judge, progress: compare_runs(judge, *compared, progress))
    if as_json:
        print_json(preference.model_dump(mode="json"))
    else:
        print_preference(preference)
    if preference.counts["not_judged"]:
        raise typer.Exit(1)


def _settings(config: Path | None, rubric: str | None) -> Settings:
    settings = load_settings(config, judge_rubric=rubric)
    if settings.judge_url is None:
        raise InputError("No judge is set up. Give the settings judge_url and judge_model.")
    return settings


def _with_judge(settings: Settings, work: Callable[["Judge", "Progress"], Awaitable[_Result]]) -> _Result:
    import asyncio

    from canaryloop.regression.judge.judging import open_judge

    async def run(progress: "Progress") -> _Result:
        async with open_judge(settings) as opened:
            assert opened
            return await work(opened, progress)

    with progress_bar("Judging") as progress:
        return asyncio.run(run(progress))
