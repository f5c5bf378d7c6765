"""The manifests as kustomize builds them, and the controllers' own schemas. Go fetches and caches both."""

import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests.support import ROOT, need

TOKEN = "0" * 24
KUSTOMIZE = "sigs.k8s.io/kustomize/kustomize/v5@v5.7.1"
DEFINITIONS = {
    "github.com/argoproj/argo-rollouts@v1.9.0": [
        "manifests/crds/analysis-template-crd.yaml",
        "manifests/crds/rollout-crd.yaml",
        "test/e2e/crds/istio.yaml",
    ],
    "github.com/fluxcd/flagger@v1.36.1": ["artifacts/flagger/crd.yaml"],
}


def build(variant, tag="v1", token=TOKEN):
    """What `kubectl apply -k deploy/VARIANT` sends, after a release has changed the image's tag and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "deploy", folder, dirs_exist_ok=True)
        Path(folder, "flagger/by-user/token.env").write_text(f"token={token}\n")
        for file in Path(folder).rglob("*.yaml"):
            file.write_text(file.read_text().replace("/bi-agent:v1\n", f"/bi-agent:{tag}\n"))
        return documents(_run(_kustomize(), "build", Path(folder) / variant))


def documents(text):
    return [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


def one(resources, kind, name=None):
    (found,) = [each for each in resources if each["kind"] == kind and name in (None, each["metadata"]["name"])]
    return found


@cache
def schemas():
    """By API version and kind."""
    found = {}
    for module, files in DEFINITIONS.items():
        folder = Path(json.loads(_go("mod", "download", "-json", module))["Dir"])
        for definition in (each["spec"] for file in files for each in documents((folder / file).read_text())):
            for version in definition["versions"]:
                schema = _strict(version["schema"]["openAPIV3Schema"])
                # The API server checks these three itself.
                schema.setdefault("properties", {}).update(apiVersion={}, kind={}, metadata={})
                found[f"{definition['group']}/{version['name']}", definition["names"]["kind"]] = schema
    return found


def _strict(schema):
    """Kubernetes drops a field that its schema does not name. Here such a field fails."""
    strict = dict(schema)
    if "properties" in schema:
        strict["properties"] = {name: _strict(each) for name, each in schema["properties"].items()}
        if not schema.get("x-kubernetes-preserve-unknown-fields"):
            strict.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            strict[key] = _strict(schema[key])
    return strict


@cache
def _kustomize():
    folder = ROOT / "build" / "tools" / KUSTOMIZE.rpartition("@")[2]
    if not (folder / "kustomize").exists():
        _go("install", KUSTOMIZE, GOBIN=str(folder))
    return folder / "kustomize"


def _go(*arguments, **variables):
    need(shutil.which("go"), "Go is not installed. It fetches kustomize and the controllers' schemas.")
    return _run("go", *arguments, **variables)


def _run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
