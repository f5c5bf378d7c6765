"""Settling derives a session again, from all its events, whenever a new event could change it.

Nothing is ever added to a total, so order, replays and crashes cannot skew a result.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np

from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.analysis.sessions.settling.costs import stage_rates
from canaryloop.analysis.sessions.settling.history import stage_histories
from canaryloop.analysis.sessions.settling.manual_queries import stage_manual_queries
from canaryloop.analysis.sessions.settling.reactions import stage_reactions
from canaryloop.analysis.sessions.settling.reasks import stage_repeats
from canaryloop.analysis.sessions.settling.scope import stage_scope
from canaryloop.analysis.sessions.settling.seen import record_seen
from canaryloop.analysis.sessions.settling.sessions import write_sessions
from canaryloop.analysis.sessions.settling.text_findings import read_texts
from canaryloop.analysis.sessions.settling.texts import copy_texts
from canaryloop.analysis.sessions.settling.turns import stage_turns
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import Batches, Progress
from canaryloop.store.mutations import mutate
from canaryloop.store.tables import derived_by

FEW_EVENTS = 50_000
"""So many are settled within a second or two."""

_ROWS_OF_AGENT = """
    SELECT toUnixTimestamp64Micro(received), count()
    FROM events
    WHERE agent = {agent:String} AND received >= fromUnixTimestamp64Micro({first:Int64})
    GROUP BY received
"""


def settle(store: Store, settings: Settings, progress: Progress | None = None) -> int:
    """Settle every event that was stored before the call, and return how many were new.

    Calls may overlap, in one process or several. One that fails leaves its events pending.
    """
    with store.connection() as connection:
        return _settle_batches(store, connection, settings, EVENT_BATCHES.pending(connection), progress)


class SettlingAhead:
    """Settles one agent's few pending events while settling is busy with another agent's many. Any thread may call it.

    The batches stay pending, and are settled again in their turn.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._working = threading.Lock()
        self._done: dict[str, set[tuple[int, int]]] = {}
        """By agent, when each batch was received and how many of the agent's rows it had."""

    def settle(self, agent: str) -> list[int] | None:
        """Settle the agent's pending events, and return all pending batches. None means that it has too many."""
        with self._working, self._store.connection() as connection:
            if not (pending := EVENT_BATCHES.pending(connection)).rows:
                self._done.clear()
                return []
            received: list[int] = pending.received.tolist()
            rows = connection.rows(_ROWS_OF_AGENT, agent=agent, first=received[0])
            own = {(batch, size) for batch, size in rows if batch <= received[-1]}
            new = np.array(sorted(own - self._done.get(agent, set())), np.int64).reshape(-1, 2)
            batches = Batches(new[:, 0], new[:, 1].astype(np.uint64), pending.again)
            if batches.rows > FEW_EVENTS:
                return None
            for some in batches.passes():
                _settle_pass(self._store, self._settings, some, agent)
            self._done[agent] = own
            return received


def rebuild(store: Store, settings: Settings, progress: Progress | None = None, *, prune: bool = True) -> int:
    """Derive everything again under the current settings, and return the number of events.

    Old rows go only once the new ones are written, so reports stay whole meanwhile, and after an interruption.
    Without `prune`, the rows that no event gives any more stay.
    """
    with store.connection() as connection:
        began = connection.now_us()
        events = _settle_batches(store, connection, settings, EVENT_BATCHES.everything(connection), progress)
        _settle_batches(store, connection, settings, EVENT_BATCHES.pending(connection), None)
        for table in derived_by("settling") if prune else ():
            # The row that deletes a session is how the review queue learns to withdraw its items.
            kept = "deleted" if table == "sessions" else "false"
            old = f"toUnixTimestamp64Micro(settled) < {{began:Int64}} AND NOT {kept}"
            mutate(connection, table, "DELETE", old, began=began)
    return events


def _settle_batches(
    store: Store, connection: Connection, settings: Settings, batches: Batches, progress: Progress | None
) -> int:
    if progress:
        progress(0, batches.rows)
    # Two at a time, so that ClickHouse works on one pass while Python reads the questions of another.
    pool = ThreadPoolExecutor(2, "settle")
    try:
        work = partial(_settle_pass, store, settings)
        return EVENT_BATCHES.process(connection, batches, work, progress=progress, mapper=pool.map)
    finally:
        pool.shutdown(cancel_futures=True)


def _settle_pass(store: Store, settings: Settings, batches: Batches, only_agent: str = "") -> None:
    with copying(store), store.connection() as connection, closing(Workspace(connection, settings)) as workspace:
        stage_scope(workspace, batches, only_agent)
        read_texts(workspace, batches.rows, afresh=batches.again)
        copy_texts(workspace, batches, only_agent)
        for _ in stage_histories(workspace):
            record_seen(workspace)
            stage_manual_queries(workspace)
            stage_turns(workspace)
            stage_repeats(workspace, afresh=batches.again)
            stage_rates(workspace)
            stage_reactions(workspace)
            write_sessions(workspace)
