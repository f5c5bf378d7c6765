"""The command line. A command imports what is heavy inside its function, so that the others start quickly."""

import io
import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from canaryloop.errors import CanaryloopError
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.backup import backup, restore
from canaryloop.service.cli.commands.cases import cases
from canaryloop.service.cli.commands.compare import compare
from canaryloop.service.cli.commands.dead_letters import dead_letters
from canaryloop.service.cli.commands.demo import demo
from canaryloop.service.cli.commands.doctor import doctor
from canaryloop.service.cli.commands.erase import erase
from canaryloop.service.cli.commands.explain import explain
from canaryloop.service.cli.commands.flags import Config
from canaryloop.service.cli.commands.gate import gate
from canaryloop.service.cli.commands.import_files import import_files
from canaryloop.service.cli.commands.judge import judge
from canaryloop.service.cli.commands.notify import notify
from canaryloop.service.cli.commands.plan import plan
from canaryloop.service.cli.commands.rebuild import rebuild
from canaryloop.service.cli.commands.regress import regress
from canaryloop.service.cli.commands.review import review
from canaryloop.service.cli.commands.rollout import rollout
from canaryloop.service.cli.commands.serve import serve
from canaryloop.service.cli.commands.sessions import sessions
from canaryloop.service.cli.commands.sql import sql
from canaryloop.service.cli.commands.trends import trends
from canaryloop.service.cli.commands.worker import worker
from canaryloop.service.cli.console import tell

app = App(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command()(compare)
app.command()(explain)
app.command()(plan)
app.command()(serve)
app.command()(worker)
app.add_typer(dead_letters, name="dead-letters")
app.command("import")(import_files)
app.command()(doctor)
app.add_typer(rollout, name="rollout")
app.command()(gate)
app.add_typer(sessions, name="sessions")
app.command()(trends)
app.add_typer(review, name="review")
app.add_typer(cases, name="cases")
app.add_typer(regress, name="regress")
app.add_typer(judge, name="judge")
app.add_typer(notify, name="notify")
app.command()(sql)
app.command()(rebuild)
app.command()(erase)
app.command()(backup)
app.command()(restore)
app.command()(demo)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"canaryloop {version('canaryloop')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Online feedback and canary monitoring for LLM agents: promote, wait or roll back."""
    if config is not None:
        os.environ["CANARYLOOP_CONFIG"] = str(config)


def _unwind(number: int, frame: FrameType | None) -> None:
    """Leave by an exception, so that scratch data is removed. A second signal must not cut that short."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    raise SystemExit(128 + number)


def main() -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, _unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a Chinese name still gets its report.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except CanaryloopError as error:
        tell(f"Error: {error}")
        raise SystemExit(2) from None
