from typing import Annotated, Literal

from pydantic import ValidationError
from typer import Argument, Option

from canaryloop.errors import CanaryloopError
from canaryloop.service.cli.commands.calls import Service, print_json
from canaryloop.service.cli.commands.flags import Text, Texts, require_text, text_flag


def trends(
    service: Service,
    metric: Annotated[str, Argument(metavar="METRIC", help="A metric's key, or spend, or tools.")] = "completion",
    agent: Annotated[Text, text_flag("--agent", "NAME", "Needed where there are several agents.")] = None,
    step: Annotated[Literal["1h", "1d"], Option("--step", help="A metric's point for each hour or day.")] = "1d",
    version: Annotated[Text, text_flag("--version", "VERSION", "Only this version.")] = None,
    since: Annotated[Text, text_flag("--since", "TIME", "Leave out what began before this.")] = None,
    until: Annotated[Text, text_flag("--until", "TIME", "Leave out what began from this time on.")] = None,
    where: Annotated[
        Texts, text_flag("--where", "FIELD=VALUE", "Count only this scenario, role, model or attribute. Repeatable.")
    ] = None,
) -> None:
    """Show a metric over time by version, the spend by day and model, or the tools' calls and failures."""
    from canaryloop.analysis.trends.models import SpendTrend, ToolTable, Trend
    from canaryloop.service.cli.terminal.trends import print_spend, print_tools, print_trend

    require_text(metric, agent, version, since, until, *where or ())
    chosen = {"agent": agent, "version": version, "since": since, "until": until, "where": where}
    if metric in ("spend", "tools"):
        reply = service.get(f"/v1/trends/{metric}", **chosen)
    else:
        reply = service.get("/v1/trends", metric=metric, step=step, **chosen)
    try:
        if service.as_json:
            print_json(reply)
        elif metric == "spend":
            print_spend(SpendTrend.model_validate(reply))
        elif metric == "tools":
            print_tools(ToolTable.model_validate(reply))
        else:
            print_trend(Trend.model_validate(reply))
    except ValidationError:
        raise CanaryloopError("That is not a reply of this release of canaryloop: check --url.") from None
