from typing import Annotated

from typer import Option

from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.flags import given


def explain(
    service: Service,
    agent: Annotated[str | None, Option(metavar="NAME", help="Needed where there are several agents.")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="What got worse. Default: completion.")] = None,
    version: Annotated[str | None, Option(metavar="NAME", help="Only this version. Default: all.")] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="The span's start. Default: a day before its end.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The span's end. Default: now.")] = None,
    baseline_since: Annotated[
        str | None, Option(metavar="TIME", help="The baseline's start. Default: a week before its end.")
    ] = None,
    baseline_until: Annotated[str | None, Option(metavar="TIME", help="The baseline's end. Default: --since.")] = None,
    where: Annotated[
        list[str] | None, Option(metavar="FIELD=VALUE", help="Count only this traffic. Repeatable.")
    ] = None,
    better: Annotated[
        str | None, Option(metavar="higher|lower", help="For a score, which way is better. Default: higher.")
    ] = None,
) -> None:
    """Say why a metric was worse in a span of time than before it."""
    from canaryloop.analysis.explanation.spans import Explanation
    from canaryloop.service.cli.terminal.causes import print_explanation

    times = given(since=since, until=until, baseline_since=baseline_since, baseline_until=baseline_until)
    query = given(agent=agent, metric=metric, version=version, where=where, better=better) | times
    with service.connect() as remote:
        reply = remote.call("GET", "/v1/explain", params=query, slow=True)
    if service.as_json:
        print_json(reply)
    else:
        print_explanation(Explanation.model_validate(reply), remote.address)
