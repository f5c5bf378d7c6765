"""Bounds how many agents and versions there are, so that an id sent in the place of one cannot swamp everything."""

import logging
import threading
from collections.abc import Callable, Iterable
from datetime import timedelta

from canaryloop.analysis.rollouts.actions import count_actions, read_logs
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import UnavailableError
from canaryloop.formats.names import quote
from canaryloop.ingest.events.batch import Batch, Sender
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

_log = logging.getLogger(__name__)

_COUNTED_FOR = timedelta(hours=24)
_KNOWN_FOR = timedelta(days=7)
# Steady traffic then costs a row an hour for each version.
_RECORDED_EVERY = timedelta(hours=1)
_SHARE_EVERY_SECONDS = 5
_MOST_UNSTORED = 10_000

_HEARD = """
    SELECT agent, version, max(heard) FROM roster
    WHERE heard >= {since:DateTime64(6, 'UTC')}
    GROUP BY agent, version
"""


class NameLimiter:
    """The names heard lately, by this process and by others. Any thread may ask, and asking does no I/O.

    Until `share` has once succeeded it cannot tell a known name from a new one, and so refuses none.
    It never refuses the names of an open rollout.
    """

    def __init__(self, store: Store, settings: Settings, clock: Clock = utc_now) -> None:
        self.job = Job("roster", _SHARE_EVERY_SECONDS, self.share)
        self.on_refusal: Callable[[str], None] = lambda field: None
        """Told "agent" or "version" at each refusal, so that a process can count them."""
        self._store, self._settings, self._clock = store, settings, clock
        self._changing, self._sharing = threading.Lock(), threading.Lock()
        self._informed = False
        self._known: set[Sender] = set()
        self._counted: dict[str, set[str]] = {}
        self._recorded: set[Sender] = set()
        self._unstored: set[Sender] = set()
        self._watched: set[Sender] = set()
        self._actions_read = 0

    def admit(self, batch: Batch, positions: Iterable[int] | None = None) -> Batch:
        """Refuses the events of new agents and versions that are past the limits. See `Batch.refusing`."""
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
        """Why these names are refused. If they are not, they now count as heard."""
        sender = Sender(agent, version)
        with self._changing:
            if sender in self._recorded:
                return None
            if self._informed and (fault := self._fault(sender)):
                self.on_refusal(fault.field or "")
                return fault
            if self._informed or len(self._unstored) < _MOST_UNSTORED:
                self._unstored.add(sender)
                self._note([sender], timedelta(0))
        return None

    def share(self) -> None:
        """Store the names that this process has heard, and learn those of the others."""
        with self._sharing:
            now = self._clock()
            with self._changing:
                new = list(self._unstored)
            with self._store.connection(GREETING_SECONDS) as connection:
                columns = {"agent": [each.agent for each in new], "version": [each.version for each in new]}
                connection.insert("roster", columns | {"heard": [int(now.timestamp())] * len(new)})
                heard = connection.rows(_HEARD, since=now - _KNOWN_FOR)
                self._follow_rollouts(connection)
            with self._changing:
                self._unstored.difference_update(new)
                self._known, self._counted, self._recorded = self._watched.copy(), {}, set()
                for agent, version, time in heard:
                    self._note([Sender(agent, version)], now - time)
                self._note(self._unstored, timedelta(0))
                self._informed = True

    def try_sharing(self) -> None:
        try:
            self.share()
        except UnavailableError as error:
            _log.warning("The list of agents and versions is not up to date: %s", error)

    def close(self) -> None:
        if self._unstored:
            self.try_sharing()

    def _follow_rollouts(self, connection: Connection) -> None:
        if (actions := count_actions(connection)) != self._actions_read:
            rollouts = [log.latest for log in read_logs(connection) if log.latest and not log.latest.closed_at]
            self._watched = {Sender(each.agent, name) for each in rollouts for name in ("", each.control, each.canary)}
            self._actions_read = actions

    def _fault(self, sender: Sender) -> BadEvent | None:
        if Sender(sender.agent) not in self._known and len(self._counted) >= self._settings.max_agents:
            return _too_many("agent", sender.agent, self._settings.max_agents, "agents")
        versions = self._counted.get(sender.agent, ())
        if sender.version and sender not in self._known and len(versions) >= self._settings.max_versions:
            return _too_many("version", sender.version, self._settings.max_versions, "versions of an agent")
        return None

    def _note(self, senders: Iterable[Sender], age: timedelta) -> None:
        for sender in senders:
            self._known |= {sender, Sender(sender.agent)}
            if age < _COUNTED_FOR:
                self._counted.setdefault(sender.agent, set()).update({sender.version} - {""})
            if age < _RECORDED_EVERY:
                self._recorded.add(sender)


def _too_many(field: str, name: str, most: int, noun: str) -> BadEvent:
    limit = f"the setting max_{field}s allows {most:,} {noun} in 24 hours"
    return BadEvent("too_many", f'Field "{field}" is {quote(name)}, which is new, and {limit}.', field)
