"""Holds what was read from a body to the one agent that its token is for. With no such agent, nothing changes."""

from collections import Counter
from dataclasses import replace
from itertools import count

from msgspec import Struct, json

from canaryloop.ingest.batch import Batch
from canaryloop.ingest.otlp.reader import Export
from canaryloop.ingest.refusals import wrong_value


class _Whose(Struct, gc=False):
    type: str
    agent: str


_decode = json.Decoder(_Whose).decode_lines


def own_events(batch: Batch, agent: str | None) -> Batch:
    """Another agent's event is refused alone. All refusals count as this agent's, for the doctor."""
    if agent is None:
        return batch
    events, rejected = _decode(batch.rows), batch.rejected
    if any(event.agent != agent for event in events):
        taken = {refusal.position for refusal in rejected}
        positions = (position for position in count() if position not in taken)
        fault = f"this token is for the agent {agent!r} alone"
        rejected = rejected + [
            wrong_value("agent", event.agent, fault).at(position)
            for event, position in zip(events, positions, strict=False)
            if event.agent != agent
        ]
        rows = zip(events, batch.rows.split(b"\n"), strict=False)
        batch = replace(
            batch,
            rows=b"".join(row + b"\n" for event, row in rows if event.agent == agent),
            accepted=Counter(event.type for event in events if event.agent == agent),
        )
    in_order = sorted(rejected, key=lambda refusal: refusal.position)
    return replace(batch, rejected=[replace(refusal, agent=agent) for refusal in in_order])


def own_spans(export: Export, agent: str | None) -> Export:
    if agent is None:
        return export
    refused: Counter[tuple[str, str, str]] = Counter()
    for (code, _, field), number in export.refused.items():
        refused[code, agent, field] += number
    return replace(export, rows=marked(export.rows, agent), refused=refused, agents={agent})


def marked(rows: bytes, agent: str | None) -> bytes:
    """Whose a span or a score is shows only when its trace is assembled, so its row carries the token's agent there."""
    return rows if agent is None else rows.replace(b"}\n", b',"only_for":%b}\n' % json.encode(agent))
