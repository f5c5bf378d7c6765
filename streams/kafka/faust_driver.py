"""Adapts Faust's aiokafka driver: it reads only committed transactions, and it survives a rebalance at any moment.

The group is managed in a thread of its own, so the assignment can change between any two steps of Faust's. Faust takes
aiokafka's complaint about a partition that has just gone for a fatal error. Here such a step is dropped, which is safe
because `Storer` fetches whatever was not delivered, and a lost commit only makes records come twice.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

# A subclass would otherwise log under canaryloop's name, whose notices are shown.
_faust_log = logging.getLogger("faust.consumer")
# aiokafka checks with `assert` in some places that a partition is assigned.
_NOT_ASSIGNED = (AssertionError, IllegalStateError)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _faust_log

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Faust sets this only along with transactions of its own, which commit offsets by its acknowledgements.
        consumer._isolation_level = "read_committed"
        return consumer

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """Commit the offsets of the partitions that are still assigned, and return whether any were committed."""
        consumer, assigned = self._ensure_consumer(), self.assignment()
        ours = {TopicPartition(*place): offset for place, offset in offsets.items() if place in assigned}
        if not ours:
            return False
        try:
            await consumer.commit(ours)
        except (CommitFailedError, *_NOT_ASSIGNED):
            return False
        except Exception as error:
            await self.crash(error)
            return False
        return True

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Seek to the committed offsets, unless a rebalance comes between. Faust seeks again after each rebalance."""
        with suppress(*_NOT_ASSIGNED):
            return await super().seek_to_committed()
        return {}

    def highwater(self, tp: TP) -> int:
        """Return 0. Faust asks for each record, even of a partition that has gone, and only for statistics."""
        return 0

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing. Faust's search for stalls fails on a partition that has gone, and the worker has its own."""


class _Consumer(driver.Consumer):
    logger = _faust_log

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def commit_offsets(self, offsets: Mapping[TP, int]) -> bool:
        """Commit the given offsets. Faust's `commit` takes none, and only a member of the group may commit."""
        return await self._commit(offsets)


class Transport(driver.Transport):
    """The transport to give a Faust app before its first use. Its consumer has `commit_offsets`."""

    Consumer = _Consumer
