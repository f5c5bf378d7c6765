"""Bounds how many agents and versions there are, so that an id sent in the place of one cannot swamp everything."""

import logging
import threading
from collections.abc import Callable, Iterable
from datetime import timedelta

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import UnavailableError
from canaryloop.formats.names import quote
from canaryloop.ingest.events.batch import Batch, Sender
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.database import GREETING_SECONDS, Connection, Store
from canaryloop.store.follow import TableCache, table_sizes

_log = logging.getLogger(__name__)

_COUNTED_FOR = timedelta(hours=24)
_KNOWN_FOR = timedelta(days=7)
# Steady traffic then costs a row an hour for each version.
_RECORDED_EVERY = timedelta(hours=1)
_SYNC_EVERY_SECONDS = 5
_MOST_UNSTORED = 10_000

_SEEN = """
    SELECT agent, version, max(heard) FROM roster
    WHERE heard >= {since:DateTime64(6, 'UTC')}
    GROUP BY agent, version
"""


class NameLimiter:
    """Tracks the agents and versions that any process has seen lately, and refuses new ones past the limits.

    Checking a name is thread-safe and does no I/O. Nothing is refused until the stored names have once been read, since
    a known name cannot be told from a new one before that. The names of an open rollout are never refused.
    """

    def __init__(self, store: Store, settings: Settings, clock: Clock = utc_now) -> None:
        self.job = Job("roster", _SYNC_EVERY_SECONDS, self.share)
        self.on_refusal: Callable[[str], None] = lambda field: None
        """Called with "agent" or "version" at each refusal, so that a process can count them."""
        self._store, self._settings, self._clock = store, settings, clock
        self._changing, self._syncing = threading.Lock(), threading.Lock()
        self._has_read_names = False
        self._known: set[Sender] = set()
        self._counted: dict[str, set[str]] = {}
        self._recorded: set[Sender] = set()
        self._unstored: set[Sender] = set()
        self._rollouts = TableCache()

    def admit(self, batch: Batch, positions: Iterable[int] | None = None) -> Batch:
        """Return the batch without the events of new names past the limits. `positions` is as in `Batch.refusing`."""
        senders = batch.senders()
        if self._recorded.issuperset(senders):
            return batch
        faults = {
            # The doctor would otherwise list every refused agent.
            each: (fault, each.agent if fault.field == "version" else "")
            for each in dict.fromkeys(senders)
            if (fault := self.refusal(each.agent, each.version))
        }
        return batch.refusing(map(faults.get, senders), positions) if faults else batch

    def refusal(self, agent: str, version: str = "") -> BadEvent | None:
        """Return why these names are refused, or else record them as seen and return None."""
        sender = Sender(agent, version)
        with self._changing:
            if sender in self._recorded:
                return None
            if self._has_read_names and (fault := self._fault(sender)):
                self.on_refusal(fault.field or "")
                return fault
            if self._has_read_names or len(self._unstored) < _MOST_UNSTORED:
                self._unstored.add(sender)
                self._remember([sender], timedelta(0))
        return None

    def share(self) -> None:
        """Store the names that this process has seen, and read those that the others have."""
        with self._syncing:
            now = self._clock()
            with self._changing:
                new = list(self._unstored)
            with self._store.connection(GREETING_SECONDS) as connection:
                columns = {"agent": [each.agent for each in new], "version": [each.version for each in new]}
                connection.insert("roster", columns | {"heard": [int(now.timestamp())] * len(new)})
                seen = connection.rows(_SEEN, since=now - _KNOWN_FOR)
                sizes = table_sizes(connection, "rollout_actions")
                watched = self._rollouts.get(sizes, lambda: _names_of_open_rollouts(connection))
            with self._changing:
                self._unstored.difference_update(new)
                self._known, self._counted, self._recorded = watched.copy(), {}, set()
                for agent, version, time in seen:
                    self._remember([Sender(agent, version)], now - time)
                self._remember(self._unstored, timedelta(0))
                self._has_read_names = True

    def try_sharing(self) -> None:
        try:
            self.share()
        except UnavailableError as error:
            _log.warning("The list of agents and versions is not up to date: %s", error)

    def close(self) -> None:
        if self._unstored:
            self.try_sharing()

    def _fault(self, sender: Sender) -> BadEvent | None:
        if Sender(sender.agent) not in self._known and len(self._counted) >= self._settings.max_agents:
            return _too_many("agent", sender.agent, self._settings.max_agents, "agents")
        versions = self._counted.get(sender.agent, ())
        if sender.version and sender not in self._known and len(versions) >= self._settings.max_versions:
            return _too_many("version", sender.version, self._settings.max_versions, "versions of an agent")
        return None

    def _remember(self, senders: Iterable[Sender], age: timedelta) -> None:
        for sender in senders:
            self._known |= {sender, Sender(sender.agent)}
            if age < _COUNTED_FOR:
                self._counted.setdefault(sender.agent, set()).update({sender.version} - {""})
            if age < _RECORDED_EVERY:
                self._recorded.add(sender)


def _names_of_open_rollouts(connection: Connection) -> set[Sender]:
    rollouts = [log.latest for log in read_logs(connection) if log.latest and not log.latest.closed_at]
    return {Sender(each.agent, name) for each in rollouts for name in ("", each.control, each.canary)}


def _too_many(field: str, name: str, most: int, noun: str) -> BadEvent:
    limit = f"the setting max_{field}s allows {most:,} {noun} in 24 hours"
    return BadEvent("too_many", f'Field "{field}" is {quote(name)}, which is new, and {limit}.', field)
