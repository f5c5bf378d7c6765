import platform
import re
import subprocess
import sys

import pytest

from tests.service.running import running_service

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other C libraries keep other heaps.")

# In a process of its own, since the heap's settings cannot be taken back.
SPIKE = """
from concurrent.futures import ThreadPoolExecutor

from canaryloop.service.heap import share_one_heap

share_one_heap()

import psutil
import pyarrow as pa

from canaryloop.service.memory import release_job
from canaryloop.store.opening import scratch_store


def spike():
    blocks = [pa.repeat(1, 8000) for _ in range(4000)]
    return blocks[::100]


with scratch_store() as store, ThreadPoolExecutor(1) as pool:
    job, memory = release_job(store), psutil.Process().memory_info
    before = memory().rss
    kept = pool.submit(spike).result()
    held = memory().rss - before
    job.run()
    print(held // 10**6, (memory().rss - before) // 10**6)
"""
LISTING_HEAPS_AT_EXIT = """
import atexit, ctypes, runpy, sys

atexit.register(ctypes.CDLL(None).malloc_stats)
atexit.register(lambda: print("Most in Arrow's own heap:", sys.modules["pyarrow"].mimalloc_memory_pool().max_memory()))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_memory_that_another_thread_has_freed_goes_back_to_the_system():
    done = subprocess.run([sys.executable, "-P", "-c", SPIKE], capture_output=True, text=True, timeout=60, check=True)
    held, left = map(int, done.stdout.split())

    assert held > 200
    assert left < 50


@pytest.mark.slow
def test_a_service_has_one_heap_for_all_its_threads_and_for_arrow(tmp_path):
    with running_service(tmp_path, within=[sys.executable, "-P", "-c", LISTING_HEAPS_AT_EXIT]) as service:
        service.client.get("/metrics").raise_for_status()
        service.client.get("/v1/review/batch").raise_for_status()

    assert re.findall(r"Arena \d+", service.log.read_text()) == ["Arena 0"]
    assert "Most in Arrow's own heap: 0\n" in service.log.read_text()


def test_removing_many_parts_leaves_no_crowd_of_threads():
    code = """
import psutil
from canaryloop.store.opening import scratch_store

with scratch_store() as store, store.connection() as connection:
    connection.execute("CREATE TABLE parts (a UInt32) ENGINE = MergeTree ORDER BY a PARTITION BY a")
    connection.execute("INSERT INTO parts SELECT * FROM numbers(200) SETTINGS max_partitions_per_insert_block = 200")
    before = psutil.Process().num_threads()
    connection.execute("TRUNCATE TABLE parts")
    print(psutil.Process().num_threads() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 10
