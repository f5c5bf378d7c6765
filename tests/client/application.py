"""Applications that end in awkward ways. The first argument names one. It needs nothing but the client."""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
import time

if sys.argv[1] in ("late_handler", "only_at_exit"):
    # Registered before the client's own handler, so it runs after that.
    atexit.register(lambda: loop.outcome(True, "late"))

from canaryloop_client import Client

loop = Client("shop", "v1", exit_seconds=float(sys.argv[2]))


def plain():
    with loop.turn("parent"):
        pass


late_handler = plain


def only_at_exit():
    pass


def fork_while_locked():
    plain()
    held, forked = threading.Event(), threading.Event()

    def hold():
        with loop._outbox()._lock:
            held.set()
            forked.wait()

    threading.Thread(target=hold).start()
    held.wait()
    if os.fork():
        forked.set()
        assert os.wait()[1] == 0
    else:
        signal.alarm(30)
        loop.outcome(True, "child")


def turns_in_forks():
    stood = time.time_ns()
    time.time_ns = lambda: stood
    plain()
    for _ in range(2):
        if not os.fork():
            break
        assert os.wait()[1] == 0
    for _ in range(10):
        plain()


def report(client, name):
    client.outcome(True, name)


def children():
    plain()
    for method in ("fork", "forkserver", "spawn"):
        child = multiprocessing.get_context(method).Process(target=report, args=(loop, method))
        child.start()
        child.join()
        assert child.exitcode == 0


def signal_while_locked():
    signal.signal(signal.SIGUSR1, lambda *_: loop.outcome(True, "handler"))
    with loop._outbox()._lock:
        signal.raise_signal(signal.SIGUSR1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
