from typer import Typer

from canaryloop.service.commands.regress_run import run

regress = Typer(no_args_is_help=True, rich_markup_mode=None, help="Run cases against an agent, and compare runs.")
regress.command()(run)
