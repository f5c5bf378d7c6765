"""No engine builds the image here. Its Dockerfile is read, and held to the package, the chart and the command line."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.access.tokens import SETTING, bearer
from tests.deploy.containers import parsed, serving, settings_from
from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def variables():
    return dict(pair.split("=", 1) for line in instructions("ENV") for pair in shlex.split(line))


def test_the_build_context_is_what_the_package_is_built_from_and_nothing_else():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    project, folders = PROJECT["project"], PROJECT["tool"]["setuptools"]["package-dir"].values()
    needed = {"pyproject.toml", "requirements.txt", project["readme"], *project["license-files"], *folders}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed


def test_the_package_is_installed_at_the_locked_versions_without_the_tools_of_development():
    (arguments,) = map(shlex.split, re.findall(r"pip install (.*)", DOCKERFILE))
    assert arguments[-3:] == ["--constraint", "requirements.txt", "."]
    # pip refuses a constraint that has extras.
    assert "[" not in (ROOT / "requirements.txt").read_text()


def test_both_stages_have_the_python_that_the_package_asks_for():
    (image,) = {line.split()[0] for line in instructions("FROM")}
    assert image.startswith(f"python:{PROJECT['project']['requires-python'].removeprefix('>=')}-")


def test_the_user_is_not_root_owns_the_data_volume_and_is_the_charts():
    pod = yaml.safe_load((ROOT / "deploy/helm/canaryloop/values.yaml").read_text())["podSecurityContext"]
    (volume,) = instructions("VOLUME")
    user, group = map(int, instructions("USER")[-1].split(":"))
    assert (user, group) == (pod["runAsUser"], pod["runAsGroup"])
    assert user != 0
    assert f"--owner {user} --group {group} {volume}" in DOCKERFILE
    assert settings_from(variables()).data_dir == Path(volume)


@pytest.mark.slow
def test_the_default_command_serves_on_an_exposed_port_and_writes_only_to_the_volume_and_tmp(tmp_path):
    ((program,),), (arguments,) = map(json.loads, instructions("ENTRYPOINT")), map(json.loads, instructions("CMD"))
    assert program in PROJECT["project"]["scripts"]
    assert parsed(arguments)["host"] == "0.0.0.0"
    assert str(settings_from(variables()).port) in instructions("EXPOSE")[0].split()

    root = tmp_path / "root"
    root.mkdir()
    places = {"CANARYLOOP_DATA_DIR": str(tmp_path / "data"), "TMPDIR": str(tmp_path), "HOME": str(root)}
    with serving(arguments, variables() | places | {"CANARYLOOP_TOKENS": SETTING}, root) as client:
        turn = {"type": "turn", "agent": "a", "version": "1", "session_id": "s", "turn_id": "t", "time": 1750000000}
        assert client.post("/v1/events", json=turn, headers=bearer("ingest")).json()["accepted"] == 1
    assert [file.name for file in root.iterdir()] == ["serve.log"]
