from typing import Annotated, Any

from typer import Argument, Option

from canaryloop.analysis.rollouts.names import NAME_RULE, is_rollout_name
from canaryloop.errors import InputError
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.flags import ComparisonFlags
from canaryloop.service.cli.console import tell

rollout = App(help="Start, watch and close rollouts on the service.")

Name = Annotated[str, Argument(metavar="NAME", help="The rollout. A name means its latest.")]
Number = Annotated[int | None, Option("--number", metavar="N", help="An earlier rollout of this name.")]
OnlyCanary = Annotated[
    str | None, Option("--canary", metavar="VERSION", help="Leave a rollout of any other canary as it is.")
]


@rollout.command()
def start(
    rules: ComparisonFlags,
    service: Service,
    name: Name,
    agent: Annotated[str, Option(metavar="NAME", help="The agent.")],
    canary: Annotated[str, Option(metavar="VERSION", help="The version on trial.")],
    control: Annotated[
        str | None, Option(metavar="VERSION", help="The version to compare against. Default: the one serving.")
    ] = None,
    started_at: Annotated[
        str | None, Option(metavar="TIME", help="Count traffic from this time; UTC if it has no offset. Default: now.")
    ] = None,
) -> None:
    """Start a rollout. The same canary again changes nothing; a new one closes the old rollout."""
    versions = {"agent": agent, "canary": canary, "control": control}
    reply = service.post("/v1/rollouts", name=name, started_at=started_at, **versions, **vars(rules))
    tell(*reply["notes"])
    service.print(reply, f"{'Started' if reply['created'] else 'Already open:'} {_described(reply)}.")


@rollout.command("list")
def list_rollouts(service: Service) -> None:
    """List the latest rollout of each name."""
    reply = service.get("/v1/rollouts")
    if service.as_json:
        return print_json(reply)
    from canaryloop.analysis.rollouts.models import ListedRollout
    from canaryloop.service.cli.terminal.rollouts import print_list

    return print_list([ListedRollout.model_validate(each) for each in reply["rollouts"]])


@rollout.command()
def status(service: Service, name: Name, number: Number = None) -> None:
    """Show a rollout's report. The exit code is 0 whatever the verdict: in CI, use `gate`."""
    reply = service.get(_path(name, "report"), number=number)
    if service.as_json:
        return print_json(reply)
    from canaryloop.analysis.rollouts.models import RolloutReport
    from canaryloop.service.cli.terminal.rollouts import print_status

    return print_status(RolloutReport.model_validate(reply))


@rollout.command("share")
def change_share(
    service: Service,
    name: Name,
    share: Annotated[str, Argument(metavar="SHARE", help="Such as 25% or 0.25.")],
    canary: OnlyCanary = None,
) -> None:
    """Declare the canary's share from now on. This moves no traffic."""
    reply = service.post(_path(name, "share"), share=share, canary=canary)
    service.print(reply, _left_alone(reply, canary) or f"The share is {reply['share'] * 100:g}%: {_described(reply)}.")


@rollout.command()
def close(
    service: Service,
    name: Name,
    promoted: Annotated[
        bool | None, Option("--promoted/--not-promoted", help="Whether the canary is left serving.")
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the history.")] = "",
    canary: OnlyCanary = None,
) -> None:
    """Stop evaluating a rollout. It keeps its last report."""
    body = {"promoted": promoted, "reason": reason, "canary": canary}
    reply = service.call("POST", _path(name, "close"), json=body)
    service.print(reply, _left_alone(reply, canary) or f"Closed {_described(reply)}.")


@rollout.command()
def decide(
    service: Service,
    name: Name,
    verdict: Annotated[
        str, Argument(metavar="VERDICT", help="promote, rollback or wait; or withdraw, to follow the measured one.")
    ],
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the report and the history.")],
    by: Annotated[str | None, Option(metavar="WHO", help="Who decides.")] = None,
    canary: OnlyCanary = None,
) -> None:
    """Decide a rollout by hand. The gates follow the decision."""
    reply = service.post(_path(name, "decision"), verdict=verdict, reason=reason, by=by, canary=canary)
    measured = f"by hand; measured: {reply['override']['measured_verdict']}" if reply["override"] else "as measured"
    service.print(reply, f"The verdict of {name} on the canary {reply['canary']} is {reply['verdict']} ({measured}).")


@rollout.command()
def history(
    service: Service,
    name: Name,
    number: Number = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", help="The most evaluations, besides changes of verdict. Default: 20, or 200 with --json."),
    ] = None,
) -> None:
    """Show a rollout's evaluations, and all that was done to it."""
    limit = 20 if limit is None and not service.as_json else limit
    reply = service.get(_path(name, "history"), number=number, limit=limit)
    if service.as_json:
        return print_json(reply)
    from canaryloop.analysis.rollouts.history import History
    from canaryloop.service.cli.terminal.rollouts import print_history

    return print_history(History.model_validate(reply))


def _path(name: str, leaf: str) -> str:
    if not is_rollout_name(name):
        raise InputError(f"No rollout can be called {name!r}: {NAME_RULE}.")
    return f"/v1/rollouts/{name}/{leaf}"


def _described(reply: dict[str, Any]) -> str:
    return "{name} number {number} (agent {agent}, canary {canary} against control {control})".format_map(reply)


def _left_alone(reply: dict[str, Any], canary: str | None) -> str | None:
    other = canary is not None and canary.strip() not in ("", reply["canary"])
    return f"Nothing was changed, since the latest is of another canary: {_described(reply)}." if other else None
