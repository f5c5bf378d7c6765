"""The manifests as kustomize builds them, and the controllers' own schemas."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import yaml

from tests.deploy.containers import output, run_tool
from tests.support import ROOT

TOKEN = "0" * 24


def build(variant, tag="v1", token=TOKEN):
    """What `kubectl apply -k deploy/VARIANT` sends, after a release has changed the image's tag and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "deploy", folder, dirs_exist_ok=True)
        Path(folder, "flagger/by-user/token.env").write_text(f"token={token}\n")
        for file in Path(folder).rglob("*.yaml"):
            file.write_text(file.read_text().replace("/bi-agent:v1\n", f"/bi-agent:{tag}\n"))
        return documents(output(run_tool("kustomize", "build", Path(folder) / variant)))


def documents(text):
    return [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


def one(resources, kind, name=None):
    (found,) = [each for each in resources if each["kind"] == kind and name in (None, each["metadata"]["name"])]
    return found


@cache
def schemas(folder):
    """Return the schemas in a folder of CustomResourceDefinitions, by API version and kind."""
    found = {}
    for definition in (each["spec"] for file in folder.glob("*.yaml") for each in documents(file.read_text())):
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
