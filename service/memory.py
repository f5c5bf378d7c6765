"""Returns the freed memory of a long-running process to the operating system.

Left alone, glibc, Arrow and embedded ClickHouse each keep what every thread needed at its peak, so the process grows
by the sum of peaks that never coincide.
"""

import pyarrow as pa

from canaryloop.jobs import Job
from canaryloop.store.database import Store

# As often as settling runs, each pass of which frees tens of megabytes.
_RELEASE_EVERY_SECONDS = 0.5


def release_job(store: Store) -> Job:
    purges = not store.shared and _has_jemalloc(store)

    def release() -> None:
        # After `share_one_heap`, this trims all that glibc holds, numpy's arrays included.
        pa.system_memory_pool().release_unused()
        if purges:
            with store.connection() as connection:
                connection.execute("SYSTEM JEMALLOC PURGE")

    return Job("release", _RELEASE_EVERY_SECONDS, release)


def _has_jemalloc(store: Store) -> bool:
    with store.connection() as connection:
        return bool(connection.rows("SELECT 1 FROM system.build_options WHERE name = 'USE_JEMALLOC' AND value = '1'"))
