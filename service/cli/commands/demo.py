from secrets import token_hex
from typing import Annotated
from urllib.parse import urlencode

from pydantic import SecretStr
from typer import Option, echo

from canaryloop.service.cli.commands.flags import Host, Port
from canaryloop.settings import Settings, load_settings


def demo(
    host: Host = None,
    port: Port = None,
    seed: Annotated[int, Option(metavar="NUMBER", help="Another number gives other traffic.")] = 0,
) -> None:
    """Judge a harmful, a healthy and a slow canary on simulated traffic, then keep serving. Nothing is kept."""

    from canaryloop.clock import utc_now
    from canaryloop.service.cli.terminal.rollouts import print_status
    from canaryloop.service.http.access.sites import is_loopback, require_tokens
    from canaryloop.service.http.server import run_service
    from canaryloop.simulation.demo import BUDGETS, Demo
    from canaryloop.store.opening import scratch_store

    # The user's settings describe their real agents and store. Only the address, and who may reach it, are taken.
    given = load_settings(host=host, port=port)
    require_tokens(given)
    tokens = {} if is_loopback(given.host) else given.tokens
    settings = Settings(
        host=given.host,
        port=given.port,
        tokens=tokens,
        allowed_hosts=given.allowed_hosts,
        budgets=BUDGETS,
        redaction_key=SecretStr(token_hex()),
    )
    echo(f"Simulating the traffic of three agents (seed {seed}). None of it is real.\n")
    with scratch_store() as store:
        simulated = Demo(store, settings, seed, utc_now)
        reports = simulated.backfill()
        for report in reports:
            print_status(report)
            echo()
        items = simulated.fill_queue()

        def announce(url: str) -> None:
            echo(f"Serving simulated traffic at {url}. Try:")
            for report in reports:
                echo(f"  {url}/v1/rollouts/{report.rollout}/report")
            for report in reports:
                query = urlencode(report.model_dump(include={"agent", "control", "canary"}))
                echo(f"  {url}/v1/compare?{query}")
            echo(f"  {url}/docs\n  canaryloop rollout list --url {url}")
            echo(f"Its failures wait for review, grouped into {items:,} items:\n  {url}/review\n  {url}/digest")
            echo(f"See every agent, and each rollout's page:\n  {url}/")
            for report in reports:
                echo(f"  {url}/rollouts/{report.rollout}")
            echo(f"The agent orders had a bad afternoon on {simulated.outage[0]:%A}. Find out why:")
            echo(f"  {url}/trends?agent=orders\n  {url}/sessions?agent=orders")
            echo("Press Ctrl-C to stop. The simulated data is then deleted.")

        run_service(
            store, settings, on_ready=announce, extra_jobs=[simulated.live_traffic()], running_since=simulated.opened
        )
