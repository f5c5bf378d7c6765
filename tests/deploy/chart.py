"""The chart as Helm renders it, and its check against the schemas of Kubernetes and the Prometheus operator."""

import json
from base64 import b64decode
from pathlib import Path

import kubernetes_validate
from cloudcoil.models.prometheus_operator import v1 as operator
from pydantic import ValidationError

from tests.access.tokens import TOKENS, secret
from tests.deploy.containers import output, run_tool
from tests.deploy.manifests import documents, one
from tests.support import ROOT

CHART = ROOT / "deploy/helm/canaryloop"
KUBERNETES = "1.33"
# What every install must be given.
SECRETS = {
    "tokens": TOKENS | {"prometheus": {"secret": secret("prometheus"), "roles": ["read"]}},
    "redactionKey": "k" * 32,
}
POD_ADDRESS = "10.244.1.7"


def template(values, release="canaryloop"):
    arguments = ["template", release, CHART, "--namespace", "canaryloop", "--values", "-"]
    return run_tool("helm", *arguments, text=json.dumps(SECRETS | values, ensure_ascii=False))


def render(values, release="canaryloop"):
    return documents(output(template(values, release)))


def of_kind(resources, *kinds):
    return [each for each in resources if each["kind"] in kinds]


def pods(resources):
    """The pods' templates, by the name of their workload."""
    workloads = of_kind(resources, "StatefulSet", "Deployment")
    return {each["metadata"]["name"]: each["spec"]["template"] for each in workloads}


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


def selected(resources, labels):
    """The names of the pods that have these labels, with as many as each workload would make."""
    found = []
    for workload in of_kind(resources, "StatefulSet", "Deployment"):
        for number in range(workload["spec"]["replicas"]):
            name = f"{workload['metadata']['name']}-{number}"
            has = dict(workload["spec"]["template"]["metadata"]["labels"])
            if workload["kind"] == "StatefulSet":
                has["statefulset.kubernetes.io/pod-name"] = name
            if labels.items() <= has.items():
                found.append(name)
    return found


def secrets_in(resources):
    return {
        each["metadata"]["name"]: {key: b64decode(value).decode() for key, value in each["data"].items()}
        for each in of_kind(resources, "Secret")
    }


def probe(client, pod):
    """The status of each probe, as the kubelet sends it: to the pod's address, with no token."""
    host = {"Host": f"{POD_ADDRESS}:{container(pod)['ports'][0]['containerPort']}"}
    paths = [container(pod)[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
    return [client.get(path, headers=host).status_code for path in paths]


def scrape(client, resources, pod):
    """As the operator's Prometheus sends it: to the pod's address, with the ServiceMonitor's token."""
    (endpoint,) = one(resources, "ServiceMonitor")["spec"]["endpoints"]
    source = endpoint["authorization"]["credentials"]
    headers = {
        "Host": f"{POD_ADDRESS}:{container(pod)['ports'][0]['containerPort']}",
        "Authorization": f"Bearer {secrets_in(resources)[source['name']][source['key']]}",
    }
    return client.get(endpoint["path"], headers=headers).raise_for_status().text


def lay_out(resources, pod, root, secrets=None):
    """Does the kubelet's part: writes the pod's volumes under `root`, and returns its variables.

    `secrets` are those that the user made, by name. Paths under a mount are moved to `root` with it.
    """
    secrets = (secrets or {}) | secrets_in(resources)
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounts = container(pod)["volumeMounts"]

    def moved(text):
        for mount in mounts:
            text = text.replace(f'"{mount["mountPath"]}', f'"\0{mount["mountPath"]}')
        return text.replace("\0", str(root))

    for mount in mounts:
        folder, volume = Path(f"{root}{mount['mountPath']}"), volumes.get(mount["name"], {})
        folder.mkdir(parents=True, exist_ok=True)
        files = secrets[volume["secret"]["secretName"]] if "secret" in volume else {}
        if "configMap" in volume:
            files = one(resources, "ConfigMap", volume["configMap"]["name"])["data"]
        for name, text in files.items():
            (folder / name).write_text(moved(text), encoding="utf-8")

    variables = {}
    for source in container(pod).get("envFrom", []):
        variables |= secrets[source["secretRef"]["name"]]
    for each in container(pod)["env"]:
        if source := each.get("valueFrom", {}).get("secretKeyRef"):
            variables[each["name"]] = secrets[source["name"]][source["key"]]
        else:
            variables[each["name"]] = moved(f'"{each["value"]}')[1:]
    return variables


def faults(resource):
    """Return the first way in which the resource departs from its schema, as a list of at most one."""
    try:
        if resource["apiVersion"] == "monitoring.coreos.com/v1":
            getattr(operator, resource["kind"]).model_validate(resource, extra="forbid")
        else:
            kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    except (ValidationError, kubernetes_validate.ValidationError) as error:
        return [f"{resource['kind']}: {error}"]
    return []
