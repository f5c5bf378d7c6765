"""A process that is asked to stop does so, whatever its work is waiting for."""

import subprocess
import sys

STUCK = """
import threading
from canaryloop.service import deadline

deadline._LONGEST_STOP_SECONDS = 0.1
with deadline.stopping_in_time(stopping := threading.Event()):
    stopping.set()
    threading.Event().wait()
"""


def test_work_that_never_ends_does_not_keep_the_process_alive():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "did not end in time" in done.stderr) == (2, True)
