"""The package as others get it: built from a copy of the checkout, and installed and run far from it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import httpx2
import pytest
from uv import find_uv_bin

from tests.service.demo_process import running_demo
from tests.support import ROOT

# With a cold cache, uv first downloads every dependency.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def outside_environment():
    """Nothing in it leads back to the checkout. A git hook's variables would."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "VIRTUAL_ENV", "GIT_"))
    }


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=outside_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of(repository):
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=repository)
    return [Path(name) for name in names.split("\0") if (repository / name).is_file()]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, without what git ignores, as one commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    copy = tmp_path_factory.mktemp("repository")
    for file in files_of(ROOT):
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, copy / file)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *author, "commit", "--message", "Copy the working tree", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository):
    """Built by way of the source distribution, so that a file missing from either is missed here."""
    run(find_uv_bin(), "build", "--python", sys.executable, cwd=repository)
    (built,) = (repository / "dist").glob("*.whl")
    return built


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(repository, wheel):
    folders = tomllib.loads((repository / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    sources = {
        Path(*package.split("."), file.relative_to(folder))
        for package, folder in folders.items()
        for file in files_of(repository)
        if file.is_relative_to(folder)
    }
    with ZipFile(wheel) as archive:
        packed = {Path(name) for name in archive.namelist() if not name.split("/")[0].endswith(".dist-info")}
    assert packed == sources
    assert {file.parts[0] for file in packed} == {"canaryloop"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_compare_and_demo(source, repository, request, tmp_path):
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+{repository.as_uri()}"
    python, program = tmp_path / "venv/bin/python", tmp_path / "venv/bin/canaryloop"
    run(find_uv_bin(), "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    constraint = ("--constraint", repository / "requirements.txt")
    run(find_uv_bin(), "pip", "install", "--python", python, *constraint, package, cwd=tmp_path)
    location = run(python, "-c", "import canaryloop.store as store; print(store.__file__)", cwd=tmp_path)
    assert Path(location.strip()).resolve().is_relative_to(tmp_path.resolve())

    events = shutil.copy(ROOT / "examples" / "simulated-events.jsonl", tmp_path)
    report = run(program, "compare", events, "--control", "v2.2", "--canary", "v2.3", "--json", cwd=tmp_path)
    assert json.loads(report)["verdict"] == "rollback"

    with running_demo(program, cwd=tmp_path, env=outside_environment()) as (process, _, urls):
        replies = [httpx2.get(url, timeout=60, trust_env=False).raise_for_status() for url in urls]
    verdicts = [reply.json()["verdict"] for reply in replies if reply.url.path == "/v1/compare"]
    assert verdicts[:2] == ["rollback", "promote"]
    assert process.returncode == 0
