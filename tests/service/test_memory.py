import platform
import subprocess
import sys

import pytest

# In a process of its own, since the heap's settings cannot be taken back.
SPIKE = """
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa

from canaryloop.service.memory import release_job, share_one_heap
from canaryloop.store.opening import scratch_store


def spike():
    blocks = [pa.repeat(1, 8000) for _ in range(4000)]
    return blocks[::100]


share_one_heap()
with scratch_store() as store, ThreadPoolExecutor(1) as pool:
    job, memory = release_job(store), psutil.Process().memory_info
    before = memory().rss
    kept = pool.submit(spike).result()
    held = memory().rss - before
    job.run()
    print(held // 10**6, (memory().rss - before) // 10**6)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other C libraries keep their heaps in other ways.")
def test_memory_that_another_thread_has_freed_goes_back_to_the_system():
    done = subprocess.run([sys.executable, "-P", "-c", SPIKE], capture_output=True, text=True, timeout=60, check=True)
    held, left = map(int, done.stdout.split())

    assert held > 200
    assert left < 50
