"""Settling derives a session again, from all its events, whenever a new event could change it.

Nothing is ever added to a total, so order, replays and crashes cannot skew a result.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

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
from canaryloop.analysis.sessions.settling.turns import stage_turns
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.settings import Settings
from canaryloop.store.copying import copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import Batches, Progress
from canaryloop.store.tables import derived_by


def settle(store: Store, settings: Settings, progress: Progress | None = None) -> int:
    """Settle every event that was stored before the call, and return how many were new.

    Calls may overlap, in one process or several. One that fails leaves its events pending.
    """
    with store.connection() as connection:
        return _settle_batches(store, connection, settings, EVENT_BATCHES.pending(connection), progress)


def settle_agent(store: Store, settings: Settings, agent: str, batches: Batches) -> None:
    """Settle one agent's events in these batches, ahead of the others. The batches stay pending."""
    for some in batches.passes():
        _settle_pass(store, settings, some, agent)


def rebuild(store: Store, settings: Settings, progress: Progress | None = None) -> int:
    """Derive everything again under the current settings, and return the number of events.

    Old rows go only once the new ones are written, so reports stay whole meanwhile, and after an interruption.
    """
    with store.connection() as connection:
        began = connection.now_us()
        events = _settle_batches(store, connection, settings, EVENT_BATCHES.everything(connection), progress)
        _settle_batches(store, connection, settings, EVENT_BATCHES.pending(connection), None)
        for table in derived_by("settling"):
            connection.execute(
                f"ALTER TABLE {table} DELETE WHERE toUnixTimestamp64Micro(settled) < {{began:Int64}} "
                "SETTINGS mutations_sync = 2",
                began=began,
            )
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
        for _ in stage_histories(workspace):
            record_seen(workspace)
            stage_manual_queries(workspace)
            stage_turns(workspace)
            stage_repeats(workspace, afresh=batches.again)
            stage_rates(workspace)
            stage_reactions(workspace)
            write_sessions(workspace)
