from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.regress_diff import diff
from canaryloop.service.cli.commands.regress_run import run
from canaryloop.service.cli.commands.regress_runs import list_runs, send, sql

regress = App(help="Run cases against an agent, and compare runs.")
regress.command()(run)
regress.command()(diff)
regress.command()(send)
regress.command("list")(list_runs)
regress.command()(sql)
