"""Counts in memory what a process has refused and who sends by which route, and stores that for the doctor."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from canaryloop.clock import Clock, utc_now
from canaryloop.errors import InputError, TooLargeError, UnavailableError
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.names import FIELDS
from canaryloop.ingest.events.refusals import agent_of
from canaryloop.ingest.traces.reader import Export
from canaryloop.jobs import Job
from canaryloop.sources import Route
from canaryloop.store.database import GREETING_SECONDS, Store
from canaryloop.streams.intake.unread_attributes import UnreadAttributes

_log = logging.getLogger(__name__)

MOST_AGENTS = 100
_LONGEST_NAME = 200
_FLUSH_EVERY_SECONDS = 2
# Steady traffic then costs a row now and then, and not an insert at every flush.
_SENDERS_EVERY_SECONDS = 300
# A browser can name any field, and such a name is a refused value too.
_OUR_FIELDS = FIELDS | {"trace_id", "span_id", "parent_id", "age_ms"}


class IntakeCounters:
    """The counts of one process. Counting is thread-safe, does no I/O, and takes bounded memory."""

    def __init__(self, store: Store, clock: Clock = utc_now) -> None:
        self.job = Job("tally", _FLUSH_EVERY_SECONDS, self.flush)
        self._store, self._clock = store, clock
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        self._refused: Counter[tuple[str, str, str, str]] = Counter()
        self._refused_agents: set[str] = set()
        self._senders: set[tuple[str, str]] = set()
        self._stored_senders: set[tuple[str, str]] = set()
        self._senders_since = clock()
        self._unread = UnreadAttributes(store, clock)

    def refuse(self, route: Route, code: str, agent: str = "", field: str | None = None, count: int = 1) -> None:
        """Count refusals. Past MOST_AGENTS names between two flushes, they count under no agent."""
        self._count(route, code, agent, field if field and field in _OUR_FIELDS else "", count)

    def refuse_role(self, route: Route, agent: str, token_name: str) -> None:
        """Count a request whose token may not send. The name is one from the settings, and is kept as the field."""
        self._count(route, "wrong_role", agent, token_name, 1)

    def _count(self, route: Route, code: str, agent: str, field: str, count: int) -> None:
        with self._counting:
            full = len(self._refused_agents) >= MOST_AGENTS and agent not in self._refused_agents
            agent = "" if full else _storable(agent)
            self._refused_agents.add(agent)
            self._refused[agent, route, code, field] += count

    def count_batch(self, route: Route, batch: Batch) -> None:
        for (code, agent, field), count in Counter((r.code, r.agent, r.field) for r in batch.rejected).items():
            self.refuse(route, code, agent, field, count)
        if batch.rows:
            # Only the first row is read: a client has one agent, and other senders need no advice of their own.
            self._note_senders(route, [agent_of(batch.rows[: batch.rows.find(b"\n")])])

    def count_export(self, route: Route, export: Export) -> None:
        for (code, agent, field), count in export.refused.items():
            self.refuse(route, code, agent, field, count)
        if export.fates["stored"] or export.fates["dropped"]:
            self._note_senders(route, export.agents or [""])
        self._unread.add(export.unread)

    @contextmanager
    def counting_body(self, route: Route) -> Iterator[None]:
        """Count a body as refused if the block raises InputError."""
        try:
            yield
        except InputError as error:
            self.refuse(route, "large_body" if isinstance(error, TooLargeError) else "unreadable_body")
            raise

    def flush(self, *, renew: bool = False) -> None:
        """Store the counts, which are kept if that fails. `renew` also updates the times of unread attributes."""
        with self._flushing:
            now = self._clock()
            with self._counting:
                if (now - self._senders_since).total_seconds() > _SENDERS_EVERY_SECONDS:
                    self._senders -= self._stored_senders
                    self._stored_senders, self._senders_since = set(), now
                refused, senders = self._refused.copy(), self._senders - self._stored_senders
            if refused:
                columns = dict(zip(("agent", "route", "code", "field"), zip(*refused, strict=True), strict=True))
                minutes = [int(now.timestamp()) // 60 * 60] * len(refused)
                self._insert("refusals", columns | {"minute": minutes, "count": list(refused.values())})
                with self._counting:
                    self._refused -= refused
                    self._refused_agents = {agent for agent, *_ in self._refused}
            if senders:
                columns = dict(zip(("agent", "route"), zip(*senders, strict=True), strict=True))
                self._insert("senders", columns | {"time": [int(now.timestamp())] * len(senders)})
                self._stored_senders |= senders
            self._unread.flush(renew=renew)

    def close(self) -> None:
        try:
            self.flush(renew=True)
        except UnavailableError as error:
            _log.warning("The latest counts of refusals were not stored: %s", error)

    def _note_senders(self, route: Route, agents: Iterable[str]) -> None:
        with self._counting:
            for agent in agents:
                if len(self._senders) < 10 * MOST_AGENTS:
                    self._senders.add((_storable(agent), route))

    def _insert(self, table: str, columns: Mapping[str, object]) -> None:
        with self._store.connection(GREETING_SECONDS) as connection:
            connection.insert(table, columns)


def _storable(agent: str) -> str:
    """Return the name without halves of surrogate pairs, which would fail every flush, or "" if it is too long."""
    return agent.encode(errors="replace").decode() if len(agent) <= _LONGEST_NAME else ""
