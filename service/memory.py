"""Has a long-running process hand freed memory back to the system.

Left alone, glibc, Arrow and embedded ClickHouse each keep what every thread needed at its peak, so the process grows
by the sum of peaks that never coincide.
"""

import ctypes
import platform

import pyarrow as pa

from canaryloop.store.database import Store
from canaryloop.streams.jobs import Job

_RELEASE_EVERY_SECONDS = 2
# From glibc's malloc.h.
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call it before the threads start. They gain little from heaps of their own, since the GIL makes them queue."""
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_job(store: Store) -> Job:
    purges = not store.shared and _has_jemalloc(store)

    def release() -> None:
        # This trims the whole heap, numpy's arrays included.
        pa.system_memory_pool().release_unused()
        if purges:
            with store.connection() as connection:
                connection.execute("SYSTEM JEMALLOC PURGE")

    return Job("release", _RELEASE_EVERY_SECONDS, release)


def _has_jemalloc(store: Store) -> bool:
    with store.connection() as connection:
        return bool(connection.rows("SELECT 1 FROM system.build_options WHERE name = 'USE_JEMALLOC' AND value = '1'"))
