import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, echo

from canaryloop.errors import InputError, validating
from canaryloop.service.cli.commands import flags
from canaryloop.service.cli.commands.calls import Service
from canaryloop.settings import Settings

if TYPE_CHECKING:
    from canaryloop.analysis.planning.plan import Measured
    from canaryloop.analysis.planning.request import PlanRequest
    from canaryloop.ingest.files.mapping import FieldMap


def _each(flag: str, help_text: str) -> Any:
    return Option(flag, metavar="METRIC=VALUE", help=f"{help_text} Repeatable.")


def plan(
    context: Context,
    rules: flags.GuardFlags,
    reading: flags.FileFlags,
    service: Service,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Event files to measure, in place of the service.")
    ] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Measure this agent's recent traffic.")] = None,
    harms: Annotated[
        list[str] | None,
        _each("--harm", "Such as completion=5pt, pushback=10pt or cost=20%. Default: twice each margin."),
    ] = None,
    share: Annotated[str | None, Option("--share", metavar="SHARE", help="The canary's share. Default: 10%.")] = None,
    routing: Annotated[
        str | None, Option(metavar="user|session", help="What the router keeps on one version. Default: user.")
    ] = None,
    baselines: Annotated[
        list[str] | None, _each("--baseline", "Control's value. Defaults: completion=70%, handoff=5%, error=1%.")
    ] = None,
    declared_outcomes: Annotated[
        str | None, Option(metavar="SHARE", help="Of sessions, those that declare an outcome. Default: 100%.")
    ] = None,
    users_per_day: Annotated[
        str | None, Option(metavar="COUNT", help="Different users in a day, on both versions together.")
    ] = None,
    sessions_per_user: Annotated[
        str | None, Option(metavar="MEAN", help="On a day when the user comes. Default: 2.")
    ] = None,
    turns_per_session: Annotated[str | None, Option(metavar="MEAN", help="Default: 3.")] = None,
    returning: Annotated[
        str | None, Option(metavar="SHARE", help="Of a day's users, those who came the day before too. Default: 30%.")
    ] = None,
    population: Annotated[
        str | None, Option(metavar="COUNT", help="All the users there are. Default: no limit.")
    ] = None,
    one_session: Annotated[
        str | None,
        Option(metavar="SHARE", help="Of a day's users, those with just one session. It sets --activity-spread."),
    ] = None,
    activity_spread: Annotated[
        str | None, Option(metavar="SIGMA", help="How unequal users' activity is; 0 is all alike. Default: 1.3.")
    ] = None,
    spreads: Annotated[
        list[str] | None,
        _each("--spread", "Defaults: cost=1.5 (standard deviation over mean), latency_p95=2.7 (p95 over median)."),
    ] = None,
    correlations: Annotated[
        list[str] | None,
        _each("--correlation", "Within a user. Default: 0.1 for handoff, latency_p95 and error, else 0.2."),
    ] = None,
    lifts: Annotated[
        list[str] | None, _each("--lift", "A relative rise to give the fixed-sample size for, such as completion=10%.")
    ] = None,
    power: Annotated[str | None, Option(metavar="SHARE", help="Of the fixed-sample test. Default: 80%.")] = None,
    deadline: Annotated[
        str | None, Option(metavar="DURATION", help="The longest that a rollout may take. Default: 90d.")
    ] = None,
    control: Annotated[
        str | None, Option(metavar="VERSION", help="Measure rates on this version alone. Default: on all.")
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Measure from here. Default: the last 14 days.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Measure up to here.")] = None,
) -> None:
    """Forecast the users and days that a verdict needs.

    It works from given rates (--users-per-day), from the service's events (--agent), or from event files.
    What is given overrides what is measured.
    """
    from canaryloop.analysis.planning.plan import plan as make_plan
    from canaryloop.analysis.planning.request import PlanRequest
    from canaryloop.analysis.planning.result import Plan
    from canaryloop.service.cli.terminal.plan import print_plan

    settings, field_map = service.settings, reading.field_map()
    # Each flag, in `rules` too, is named after the field that it fills.
    options = {
        name: value for name in PlanRequest.model_fields if (value := context.params.get(name)) not in (None, ())
    }
    if service.url and (files or agent is None):
        raise InputError("--url is for measuring an agent on the service, so it needs --agent, and takes no files.")
    try:
        with validating("parameter"):
            request = PlanRequest.model_validate(options, context=field_map.time_zone)
        if files:
            result = make_plan(request, settings, _measure_files(files, field_map, request, settings))
        elif agent is None:
            result = make_plan(request, settings)
        else:
            times = {name: time.isoformat() for name in ("since", "until") if (time := getattr(request, name))}
            result = Plan.model_validate(service.call("GET", "/v1/plan", params=options | times))
    except InputError as error:
        raise InputError(_name_flags(str(error), context)) from error
    if service.as_json:
        echo(result.model_dump_json(indent=2).encode())
    else:
        print_plan(result)


def _name_flags(message: str, context: Context) -> str:
    """Replace the route's parameter names in a message with the flags that the user typed."""
    known = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    return re.sub(
        r"parameter '(\w+)'", lambda match: f"option {known[match[1]]}" if match[1] in known else match[0], message
    )


def _measure_files(files: list[Path], field_map: "FieldMap", request: "PlanRequest", settings: Settings) -> "Measured":
    from canaryloop.analysis.planning.measure import measure_agent
    from canaryloop.clock import utc_now
    from canaryloop.service.cli.commands.event_files import settled_files

    now = utc_now()
    with settled_files(files, field_map, settings, now) as store:
        return measure_agent(store, settings, request, now)
