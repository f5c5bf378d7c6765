"""What stands in for a container engine: the tools that render the files, and a container's process on loopback."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

import httpx2
from markdown_it import MarkdownIt
from typer.main import get_command

from canaryloop.service.cli.main import app
from canaryloop.settings import Settings, load_settings
from tests.service.running import wait_until
from tests.support import CANARYLOOP, ROOT, need


def run_tool(name, *arguments, text=None, **variables):
    """Run helm, kustomize or docker-compose, with nothing of this machine's clusters, engines or passwords."""
    program = shutil.which(name, path=os.pathsep.join([str(ROOT / "build/tools/deploy/bin"), os.environ["PATH"]]))
    need(program, f"{name} is not installed. Run .ci/install-deploy-tools.")
    alone = {"KUBECONFIG": os.devnull, "OTEL_SDK_DISABLED": "true", "HOME": str(ROOT / "build/tools/deploy")}
    command = [program, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=alone | variables, input=text, capture_output=True, text=True)


def output(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def settings_from(variables):
    """What a process would load. It passes over a misspelled variable in silence, so that is checked here."""
    names = {name.removeprefix("CANARYLOOP_").lower() for name in variables if name.startswith("CANARYLOOP_")}
    assert names <= {"config", *Settings.model_fields}
    with patch.dict(os.environ, variables):
        return load_settings()


def parsed(arguments):
    """The flags as the real command line reads them. An unknown command or flag raises."""
    name, *flags = arguments
    return get_command(app).commands[name].make_context(name, flags).params


@contextmanager
def serving(arguments, variables, folder):
    """Runs a container's command, with only its address changed, and gives a client. It must then stop cleanly."""
    log = folder / f"{arguments[0]}.log"
    command = [CANARYLOOP, *arguments, "--host", "127.0.0.1", "--port", "0"]
    with log.open("wb") as file:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=file, stderr=file)
    try:
        wait_until(
            lambda: re.search(r"(serving|probes) at \S+\n", log.read_text()) or process.poll() is not None, seconds=60
        )
        assert process.poll() is None, log.read_text()
        url = re.search(r"(?:serving|probes) at (\S+)", log.read_text())[1]
        with httpx2.Client(base_url=url, timeout=30, trust_env=False) as client:
            yield client
        process.terminate()
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()


def documented(language):
    """The blocks of docs/operating/deploy.md in that language."""
    tokens = MarkdownIt().parse((ROOT / "docs/operating/deploy.md").read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info == language]
