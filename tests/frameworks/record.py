"""Records the frameworks again: `python -m tests.frameworks.record [NAME ...]`.

Each library is installed in build/frameworks/NAME, and plays the conversations against a scripted endpoint.
"""

import argparse
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from canaryloop.store.opening import scratch_store
from tests.adoption.conversations import VERSIONS
from tests.adoption.endpoint import scripted_model
from tests.frameworks.conversations import script_of
from tests.frameworks.framework import ADDRESS, FRAMEWORKS, OTLP_VARIABLES, PROGRAMS, VERSION
from tests.frameworks.receiver import receiver
from tests.frameworks.recording import write_recording
from tests.support import ROOT

_NODE = ROOT / "build/tools/node"
_UV = Path(sys.executable).with_name("uv")
_PATH = f"{_NODE / 'bin'}{os.pathsep}{os.environ['PATH']}"


def install(framework, folder):
    """Install the framework's packages in `folder` unless they are there, and return the program's interpreter."""
    if framework.program.suffix == ".py":
        interpreter = folder / ".venv/bin/python"
        commands = [
            [_UV, "venv", "--quiet", "--no-project", "--python", sys.executable, ".venv"],
            [_UV, "pip", "install", "--quiet", "--python", interpreter, *framework.packages],
        ]
    else:
        interpreter = _NODE / "bin/node"
        flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--no-update-notifier"]
        commands = [
            [ROOT / ".ci/install-node"],
            [_NODE / "bin/npm", "install", "--prefix=.", *flags, *framework.packages],
        ]
    stamp, wanted = folder / "installed", "\n".join(framework.packages)
    if not (stamp.exists() and stamp.read_text() == wanted and interpreter.exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for command in commands:
            subprocess.run(command, cwd=folder, env=os.environ | {"PATH": _PATH}, check=True)
        stamp.write_text(wanted)
    return interpreter


def variables_of(framework, folder, version, url, model_url):
    """Return a program's whole environment, which has no key or setting of the person who records."""
    declared = OTLP_VARIABLES | framework.variables
    return {
        "PATH": _PATH,
        "HOME": str(folder),
        "SCRIPT": json.dumps(script_of(version)),
        "OPENAI_BASE_URL": model_url,
        "OPENAI_API_KEY": "none",
        "DO_NOT_TRACK": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        # A request to any other host ends at the receiver, and fails the recording's test.
        **dict.fromkeys(("http_proxy", "https_proxy"), url),
        "no_proxy": "127.0.0.1",
        "NODE_USE_ENV_PROXY": "1",
        **{name: value.replace(ADDRESS, url).replace(VERSION, version) for name, value in declared.items()},
    }


def local_names(folder):
    """Return patterns for the paths and names of this machine, each with what a recording has in its place."""
    paths = {folder: "/app", _NODE: "/node", ROOT: "/project", sys.base_prefix: "/python", Path.home(): "/user"}
    return [
        *((rf"{re.escape(str(path))}\b", name) for path, name in paths.items()),
        (re.escape(platform.platform()), "Linux"),
        (rf"\b{re.escape(socket.gethostname())}\b", "machine"),
        (r'((?:host\.id|process\.owner|os\.version)[\\", :{]+value[\\", :{]+stringValue[\\": ]+)[^\\"]*', r"\1none"),
    ]


def record(framework, store):
    folder = ROOT / "build/frameworks" / framework.name
    interpreter = install(framework, folder)
    for file in (framework.program, PROGRAMS / f"script{framework.program.suffix}"):
        shutil.copy(file, folder)
    with scripted_model(framework.turns) as model_url, receiver(store) as (url, requests):
        for version in VERSIONS:
            variables = variables_of(framework, folder, version, url, model_url)
            subprocess.run([interpreter, framework.program.name], cwd=folder, env=variables, check=True, timeout=600)
    write_recording(framework.recording, requests, local_names(folder))
    print(f"{framework.name}: {len(requests)} requests, {framework.recording.stat().st_size:,} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(FRAMEWORKS)}")
    names = parser.parse_args().names or FRAMEWORKS
    if unknown := [name for name in names if name not in FRAMEWORKS]:
        parser.error(f"No framework is named {unknown[0]}.")
    with scratch_store() as store:
        for name in names:
            record(FRAMEWORKS[name], store)


if __name__ == "__main__":
    main()
