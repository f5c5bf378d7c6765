"""The finding on turns whose tokens have no price, or have had one only since they were settled."""

from collections.abc import Iterator, Sequence

from canaryloop.analysis.doctor.commands import toml_text, with_rebuild
from canaryloop.analysis.doctor.latest_turns import LATEST_SESSIONS, read_turns
from canaryloop.analysis.doctor.models import Finding
from canaryloop.analysis.doctor.signals import Agent, unmeasured_effect
from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.rates import VIA
from canaryloop.settings import Settings
from canaryloop.store.database import Connection

_MOST_MODELS = 10

# However old they are, they stay unpriced until a rebuild, and a rollout may count them.
_UNPRICED_SESSIONS = f"""
    SELECT arrayJoin({LATEST_SESSIONS})
    FROM sessions
    WHERE agent = {{agent:String}} AND version IN {{versions:Array(String)}} AND unpriced AND NOT deleted
    GROUP BY version
"""


def read_awaited_prices(connection: Connection, agent: Agent, settings: Settings) -> None:
    """Note on each version in use the models that a rebuild would price. Until then, they give it no cost."""
    versions = {each.name: each for each in agent.in_use if each.priced}
    if not versions:
        return
    sessions = {session for (session,) in connection.rows(_UNPRICED_SESSIONS, agent=agent.name, versions=[*versions])}
    for turn in read_turns(connection, agent.name, sessions):
        awaits = not turn.has_cost and turn.model and rates_for(turn.model, turn.time, settings.prices)
        if awaits and turn.version in versions:
            versions[turn.version].awaiting_rebuild.add(turn.model)
    for version in versions.values():
        if version.awaiting_rebuild and not any(turn.has_cost for turn in version.turns):
            version.kinds.discard("cost")


def check_prices(agent: Agent, settings: Settings) -> Iterator[Finding]:
    """Yield one finding for all models, since a name that holds a job's id can come in thousands."""
    lacking = [each for each in agent.in_use if each.unpriced or each.awaiting_rebuild]
    if not lacking:
        return
    unpriced = sorted({model for each in lacking for model in each.unpriced})
    models = unpriced or sorted({model for each in lacking for model in each.awaiting_rebuild})
    subject = "A model has" if len(models) == 1 else f"{len(models):,} models have"
    unmeasured = [] if "cost" in agent.kinds else ["cost", "cost_per_completion"]
    if unpriced:
        advice = "Add your prices, in USD per million tokens, to the settings. Then restart, and rebuild."
        if any(VIA in name for name in unpriced[:_MOST_MODELS]):
            advice += " A name with `via` gives the price at that provider alone, and one without it at any."
        fix = with_rebuild(advice, settings, _tables(unpriced[:_MOST_MODELS]))
    else:
        fix = with_rebuild("Rebuild, once every process has these prices.", settings)
    yield Finding(
        level="warning" if all("cost" in each.kinds for each in lacking) else "problem",
        code="unpriced_model",
        agent=agent.name,
        versions=[each.name for each in lacking],
        message=f"{subject} no price." if unpriced else f"{subject} a price now, but earlier turns still have no cost.",
        effect=unmeasured_effect(unmeasured) or "The guard `cost` leaves out every session with such a turn.",
        unmeasured=unmeasured,
        count=len(models),
        examples=models[:_MOST_MODELS],
        fix=fix,
    )


def _tables(models: Sequence[str]) -> str:
    return "\n\n".join(f"[prices.{toml_text(model)}]\ninput = 0.20\noutput = 0.60" for model in models)
