from typer import Typer

from canaryloop.service.cli.commands.regress_diff import diff
from canaryloop.service.cli.commands.regress_run import run
from canaryloop.service.cli.commands.regress_runs import list_runs, send, sql

regress = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run cases against an agent, and compare runs.")
regress.command()(run)
regress.command()(diff)
regress.command()(send)
regress.command("list")(list_runs)
regress.command()(sql)
