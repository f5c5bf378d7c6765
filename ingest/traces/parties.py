"""Keeps apart the rows of one trace that came with different agents' tokens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.trace import Trace

Read = Callable[[Sequence[Span]], Trace | None]


def read_by_party(rows: Sequence[Span], read: Read) -> Iterator[tuple[Trace, list[Span]]]:
    """Yield each agent's trace with the rows that it was read from.

    A row that is `only_for` an agent counts for no other, and shows that agent nothing of another's. Without such rows
    there is at most one trace.
    """
    common = [row for row in rows if not row.only_for]
    agents = sorted({row.only_for for row in rows} - {""})
    of_common = read(common)
    owner = of_common.turn["agent"] if of_common else None
    if of_common and owner not in agents:
        yield of_common, common
    for agent in agents:
        allowed = (agent, "") if owner in (None, agent) else (agent,)
        if trace := read(own := [row for row in rows if row.only_for in allowed]):
            named = trace.turn["agent"] or agent
            fault = f"Its spans name the agent {named!r}, but their token is for {agent!r}."
            turn, reactions = trace.turn | {"agent": agent}, [event | {"agent": agent} for event in trace.reactions]
            yield replace(trace, turn=turn, reactions=reactions, fault=trace.fault if named == agent else fault), own
