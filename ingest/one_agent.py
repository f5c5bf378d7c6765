"""Restricts what a request sent to the one agent that its token is for. With `agent` None, nothing changes."""

from collections import Counter
from dataclasses import replace

from msgspec import json

from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.refusals import wrong_value
from canaryloop.ingest.traces.reader import Export


def own_events(batch: Batch, agent: str | None) -> Batch:
    """Refuse the events of other agents. For the doctor, every refusal counts as this agent's."""
    if agent is None:
        return batch
    events, fault = batch.senders(), f"this token is for the agent {agent!r} alone"
    if any(event.agent != agent for event in events):
        batch = batch.refusing(
            None if event.agent == agent else (wrong_value("agent", event.agent, fault, "wrong_agent"), agent)
            for event in events
        )
    return replace(batch, rejected=[replace(refusal, agent=agent) for refusal in batch.rejected])


def own_spans(export: Export, agent: str | None) -> Export:
    """Restrict the rows of an export to the agent, and count its refusals and unread attributes as that agent's."""
    if agent is None:
        return export
    refused: Counter[tuple[str, str, str]] = Counter()
    for (code, _, field), number in export.refused.items():
        refused[code, agent, field] += number
    unread = {each._replace(sender=agent) for each in export.unread}
    return replace(export, rows=marked(export.rows, agent), refused=refused, agents={agent}, unread=unread)


def marked(rows: bytes, agent: str | None) -> bytes:
    """Add `only_for` to rows of spans or scores, whose own agent is known only once their trace is assembled."""
    return rows if agent is None else rows.replace(b"}\n", b',"only_for":%b}\n' % json.encode(agent))
