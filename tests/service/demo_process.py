"""Runs `canaryloop demo` as a user does."""

import re
import subprocess
from contextlib import contextmanager


@contextmanager
def running_demo(program, *flags, **popen):
    """Gives the process, all that it printed up to its last line, and the URLs in that."""
    command = [program, "demo", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **popen) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                line = process.stdout.readline()
                assert line, f"The demo ended before it served:\n{printed}"
                printed += line
            yield process, printed, re.findall(r"^ +(http://\S+)$", printed, re.MULTILINE)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
