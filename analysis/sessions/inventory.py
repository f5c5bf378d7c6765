"""Reads what the store holds: the agents, their versions, and what each has ever sent."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from canaryloop.analysis.metrics.definitions import SCORE_PREFIX
from canaryloop.analysis.prices.lookup import UnpricedModels, rates_for
from canaryloop.analysis.sessions.filtered_kinds import kinds_sent_elsewhere
from canaryloop.analysis.sessions.traffic_filter import ALL_TRAFFIC, TrafficFilter
from canaryloop.errors import InputError, NotFoundError, UnknownAgentError
from canaryloop.rates import split_price_name
from canaryloop.settings import Price, Settings
from canaryloop.store.database import Connection, Store

_MOST_NAMES = 30
_MOST_SCORES = 30


def versions_by_agent(connection: Connection) -> dict[str, list[str]]:
    rows = connection.rows(
        "SELECT agent, arraySort(groupUniqArrayIf(version, kind = 'turn')) FROM seen GROUP BY agent ORDER BY agent"
    )
    return {agent: list(versions) for agent, versions in rows}


def kinds_sent(
    connection: Connection, agent: str, settings: Settings, now: datetime, traffic: TrafficFilter = ALL_TRAFFIC
) -> set[str]:
    """Return what an agent has sent: event types, kinds of feedback and signal, `score:<name>`, and fields of turns.

    Tokens count as `cost` once their model has a price. Questions from before text was no longer stored do not count,
    and neither does what was sent only outside `traffic`.
    """
    kinds = {kind for (kind,) in connection.rows("SELECT kind FROM seen WHERE agent = {agent:String}", agent=agent)}
    models = [kind.removeprefix("model:") for kind in kinds if kind.startswith("model:")]
    if "cost" not in kinds and any(rates_for(model, now, settings.prices) for model in models):
        kinds.add("cost")
    if traffic.narrows:
        kinds -= kinds_sent_elsewhere(connection, agent, kinds, traffic)
    return kinds if settings.keeps_text else kinds - {"question"}


def unpriced_models(
    connection: Connection,
    agent: str,
    versions: Sequence[str],
    prices: Mapping[str, Price],
    now: datetime,
    traffic: TrafficFilter = ALL_TRAFFIC,
) -> UnpricedModels:
    """Return the models that these versions sent tokens and no cost for, and whose cost may be unknown."""
    rows = connection.rows(
        """
        SELECT substring(kind, position(kind, ':') + 1) AS name, max(startsWith(kind, 'no_usage:'))
        FROM seen
        WHERE agent = {agent:String} AND version IN {versions:Array(String)} AND match(kind, '^(model|no_usage):')
        GROUP BY name
        ORDER BY name
        """,
        agent=agent,
        versions=list(versions),
    )
    without_price = [name for name, _ in rows if not rates_for(name, now, prices)]
    without_usage = sorted({name for name, lacks_usage in rows if lacks_usage}.difference(without_price))
    causes = [without_price, without_usage]
    models = sorted({split_price_name(name)[0] for names in causes for name in names})
    if models and traffic.narrows:
        rows = connection.rows(
            f"""
            SELECT DISTINCT model
            FROM turns FINAL
            WHERE agent = {{agent:String}} AND version IN {{versions:Array(String)}} AND {traffic.sql}
                AND model IN {{models:Array(String)}} AND cost_usd IS NULL
            LIMIT {len(models)}
            """,
            agent=agent,
            versions=list(versions),
            models=models,
            **traffic.parameters,
        )
        chosen = {model for (model,) in rows}
        causes = [[name for name in names if split_price_name(name)[0] in chosen] for names in causes]
    return UnpricedModels(*(listed(names) if names else "" for names in causes))


def score_keys(
    connection: Connection, agent: str, versions: Sequence[str], kinds: set[str], traffic: TrafficFilter = ALL_TRAFFIC
) -> tuple[list[str], int]:
    """Return the keys of the scores to report, and how many more these versions have.

    Only the commonest are reported, since names that hold an id can run into thousands.
    """
    keys = sorted(kind for kind in kinds if kind.startswith(SCORE_PREFIX))
    if len(keys) <= _MOST_SCORES:
        return keys, 0
    rows = connection.rows(
        f"""
        SELECT arrayJoin(mapKeys(scores)) AS name
        FROM sessions FINAL
        WHERE agent = {{agent:String}} AND version IN {{versions:Array(String)}} AND {traffic.sql}
        GROUP BY name
        ORDER BY count() DESC, name
        """,
        agent=agent,
        versions=list(versions),
        **traffic.parameters,
    )
    return sorted(SCORE_PREFIX + name for (name,) in rows[:_MOST_SCORES]), len(rows[_MOST_SCORES:])


def find_agent(connection: Connection, agent: str | None, versions: Iterable[str]) -> str:
    """Return the agent that has these versions. Unless there is exactly one, the error lists the names that exist."""
    known = versions_by_agent(connection)
    wanted = set(versions)
    if not known:
        raise NotFoundError("There are no events yet, so there is nothing to compare.")
    if agent is None:
        having = [name for name, theirs in known.items() if wanted <= set(theirs)] if len(known) > 1 else list(known)
        if len(having) > 1:
            raise InputError(f"Several agents have these versions. Name one of {listed(having)}.")
        if not having:
            each = "; ".join(f"{name!r} has {listed(known[name])}" for name in list(known)[:_MOST_NAMES])
            raise NotFoundError(f"No agent has the versions {listed(sorted(wanted))}: {each}.")
        agent = having[0]
    if agent not in known:
        raise UnknownAgentError(agent, listed(list(known)))
    if missing := sorted(wanted - set(known[agent])):
        raise NotFoundError(f"The agent {agent!r} has no version {listed(missing)}. It has {listed(known[agent])}.")
    return agent


def count_orphans(store: Store, agent: str) -> int:
    """Return how many events have found no turn, unsettled ones included. This reads the agent's whole history."""
    with store.connection() as connection:
        orphans: int = connection.value(
            """
            SELECT (SELECT uniqExact(content) FROM events WHERE agent = {agent:String} AND type != 'turn')
                - (SELECT sum(reactions) FROM turns FINAL WHERE agent = {agent:String})
            """,
            agent=agent,
        )
    return max(orphans, 0)


def listed(names: list[str], most: int = _MOST_NAMES) -> str:
    """Return the first few names, quoted, for a sentence. The text for no names suits an agent with no versions."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more if names else "no turns"
