"""The client installed alone, in a fresh environment, in processes that fork and end."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.client.receiver import dead_service
from tests.support import ROOT

pytestmark = pytest.mark.slow

APPLICATION = Path(__file__).with_name("application.py")
# Another interpreter to install it for, such as the oldest that it supports.
PYTHON = os.environ.get("CLIENT_PYTHON", sys.executable)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    shutil.copytree(ROOT / "client", folder / "client", ignore=shutil.ignore_patterns("*.egg-info", "build"))
    run(find_uv_bin(), "venv", "--python", PYTHON, "venv", cwd=folder)
    run(find_uv_bin(), "pip", "install", "--python", "venv/bin/python", "./client", cwd=folder)
    return folder / "venv/bin/python"


def test_it_installs_typed_and_with_only_its_encoder(python):
    listed = json.loads(run(find_uv_bin(), "pip", "list", "--python", python, "--format", "json").stdout)
    assert [package["name"] for package in listed] == ["canaryloop-client", "msgspec"]
    assert list(python.parents[1].glob("lib/*/site-packages/canaryloop_client/py.typed"))


@pytest.mark.parametrize(
    ("name", "sessions"),
    [
        ("plain", ["parent"]),
        ("late_handler", ["late", "parent"]),
        ("only_at_exit", ["late"]),
        ("fork_while_locked", ["child", "parent"]),
        ("children", ["fork", "forkserver", "parent", "spawn"]),
        ("signal_while_locked", ["handler"]),
    ],
)
def test_each_event_is_sent_once_by_the_end(python, receiver, name, sessions):
    done = run(python, "-W", "ignore", APPLICATION, name, "10", env={"CANARYLOOP_URL": receiver.url})
    assert (sorted(event["session_id"] for event in receiver.events), done.stderr) == (sessions, "")


def test_forked_children_make_turn_ids_of_their_own_even_on_a_clock_that_stands(python, receiver):
    run(python, "-W", "ignore", APPLICATION, "turns_in_forks", "10", env={"CANARYLOOP_URL": receiver.url})
    assert len({event["turn_id"] for event in receiver.events}) == len(receiver.events) == 31


@pytest.mark.parametrize("accepts", [False, True])
def test_with_the_service_down_exit_is_prompt_and_says_what_was_lost(python, accepts):
    with dead_service(accepts=accepts) as url:
        began = time.monotonic()
        done = run(python, APPLICATION, "late_handler", "1", env={"CANARYLOOP_URL": url})
    assert time.monotonic() - began < 5
    assert done.stderr.count("1 event was dropped") == 2
    assert "Traceback" not in done.stderr
