"""Runs `canaryloop` in a real process that is forked from one which has done the seconds of imports already."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time

from canaryloop.service.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.service.preloaded"])


class ForkedProcess:
    """Has the methods of `subprocess.Popen` that the tests use. `stdout` and `stderr` are paths to append to."""

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self.args = ["canaryloop", *map(str, arguments)]
        self._process = _CONTEXT.Process(target=_run, args=(self.args, cwd or ".", dict(env), (stdout, stderr)))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, folder, variables, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    # Both remember what the variables said when the fork server started.
    tempfile.tempdir = None
    time.tzset()
    sys.argv = arguments
    main()
