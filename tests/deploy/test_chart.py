"""The chart is rendered by Helm, and what it renders is given to the real settings, command line and service."""

import json
import re
import shlex
from importlib.metadata import version
from typing import get_args

import pytest
import yaml

from canaryloop.service.http.server import _LONGEST_DRAIN_SECONDS
from canaryloop.settings import Settings
from tests.access.tokens import SETTING, TOKENS, bearer
from tests.deploy.chart import (
    CHART,
    SECRETS,
    container,
    faults,
    lay_out,
    of_kind,
    pods,
    probe,
    render,
    scrape,
    secrets_in,
    selected,
    template,
)
from tests.deploy.containers import documented, output, parsed, run_tool, serving, settings_from
from tests.deploy.manifests import documents, one
from tests.support import ROOT

pytestmark = pytest.mark.slow

MONITORED = {"serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}}}
KAFKA = {"kafka": {"servers": "kafka-1:9092,kafka-2:9092"}, "clickhouse": {"url": "http://clickhouse:8123"}}
PASSWORD = 'a "密码" $(HOME) \\ #: {{ x }}'
EVERYTHING = MONITORED | {
    "image": {"repository": "team/canaryloop", "tag": "7"},
    "imagePullSecrets": [{"name": "pull"}],
    "prometheusRule": {"enabled": True, "labels": {"release": "monitoring"}, "runbookUrl": "https://wiki.example/run"},
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "canaryloop"}},
    "externalUrl": "https://canaryloop.example",
    "replicaCount": 3,
    "kafka": {"servers": ["kafka-1:9093", "kafka-2:9093"], "password": PASSWORD},
    "clickhouse": {"url": "https://me@clickhouse:8443/events", "password": "overruled"},
    "existingSecret": "mine",
    "mountedSecrets": ["authority"],
    "extraEnv": [{"name": "CANARYLOOP_KAFKA_USERNAME", "valueFrom": {"secretKeyRef": {"name": "user", "key": "name"}}}],
    "settings": {
        "kafka_tls": True,
        "kafka_sasl_mechanism": "SCRAM-SHA-512",
        "kafka_ca_file": "/etc/canaryloop/secrets/authority/ca.crt",
    },
    "service": {"port": 80, "annotations": {"a": "b"}},
    "podAnnotations": {"a": "b"},
    "podLabels": {"team": "quality"},
    "nodeSelector": {"pool": "general"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}
MODES = {
    "default": {},
    "embedded": MONITORED | {"persistence": {"storageClass": "fast", "accessMode": "ReadWriteOncePod"}},
    "kafka": KAFKA,
    "everything": EVERYTHING,
}
each_mode = pytest.mark.parametrize("values", MODES.values(), ids=MODES)


@each_mode
def test_helm_finds_no_fault(values):
    text = json.dumps(SECRETS | values, ensure_ascii=False)
    output(run_tool("helm", "lint", "--strict", CHART, "--values", "-", text=text))


@each_mode
def test_manifests_fit_the_schemas_of_kubernetes(values):
    assert [fault for resource in render(values) for fault in faults(resource)] == []


def test_the_schemas_catch_a_misspelled_field():
    resources = render(MONITORED)
    container(pods(resources)["canaryloop"])["readinessProbe"]["periodSecond"] = 1
    one(resources, "ServiceMonitor")["spec"]["endpoints"][0]["paht"] = "/"
    assert len([fault for resource in resources for fault in faults(resource)]) == 2


def test_the_default_is_one_pod_whose_data_folder_is_its_volume(tmp_path):
    resources = render({})
    assert sorted(each["kind"] for each in resources) == ["ConfigMap", "Secret", "Service", "StatefulSet"]
    spec = one(resources, "StatefulSet")["spec"]
    (claim,) = spec["volumeClaimTemplates"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container(spec["template"])["volumeMounts"]}
    settings = settings_from(lay_out(resources, spec["template"], tmp_path))
    assert (spec["replicas"], settings.kafka_servers, settings.clickhouse_url) == (1, None, None)
    assert str(settings.data_dir) == f"{tmp_path}{mounts[claim['metadata']['name']]}"


def test_a_second_embedded_pod_made_by_hand_gets_no_events():
    resources = render({})
    one(resources, "StatefulSet")["spec"]["replicas"] = 2
    assert selected(resources, one(resources, "Service")["spec"]["selector"]) == ["canaryloop-0"]


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        ({"replicaCount": 2}, "Embedded ClickHouse admits one process"),
        ({"replicaCount": 2, "clickhouse": KAFKA["clickhouse"]}, "set kafka.servers"),
        ({"kafka": KAFKA["kafka"]}, "Kafka needs a ClickHouse server"),
        ({"settings": {"kafka_servers": "kafka:9092"}}, "set kafka.servers"),
        ({"settings": {"data_dir": "/tmp/data"}}, "the data is on the volume"),
        ({"settings": {"port": 80}}, "set service.port"),
        ({"persistence": {"accessMode": "ReadWriteMany"}}, "accessMode"),
        ({"replicas": 2}, "replicas"),
        ({"tokens": {}}, "do not start without tokens"),
        ({"tokens": {"a": {"secret": "hush-short", "roles": ["read"]}}}, "/tokens/a/secret"),
        ({"tokens": {"a": TOKENS["read"] | {"roles": ["reader"]}}}, "/tokens/a/roles"),
        (KAFKA | {"redactionKey": ""}, "Set redactionKey"),
        ({"clickhouse": KAFKA["clickhouse"], "redactionKey": ""}, "Set redactionKey"),
        ({"redactionKey": "hush-short"}, "redactionKey"),
        (MONITORED | {"tokens": TOKENS}, "Prometheus needs a token"),
        (MONITORED | {"tokens": {"prometheus": TOKENS["ingest"]}}, "Prometheus needs a token"),
        (MONITORED | {"tokens": {"prometheus": TOKENS["release"]}}, "Prometheus needs a token"),
        (MONITORED | {"tokens": {"prometheus": TOKENS["read-ours"]}}, "Prometheus needs a token"),
        ({"externalUrl": "canaryloop.example"}, "externalUrl"),
        ({"kafka": {"server": "kafka:9092"}}, "server"),
    ],
)
def test_values_that_cannot_work_are_refused_with_their_cause(values, sentence):
    done = template(values)
    assert done.returncode != 0
    assert sentence in done.stderr
    assert "hush-" not in done.stderr


def test_every_secret_can_come_from_the_user_s_own(tmp_path):
    credentials = {"name": "mine", "key": "prometheus"}
    own = {"existingSecret": "mine", "serviceMonitor": {"enabled": True, "credentials": credentials}}
    resources = render(own | {"kafka": KAFKA["kafka"], "tokens": {}, "redactionKey": ""})
    assert [fault for resource in resources for fault in faults(resource)] == []
    assert secrets_in(resources) == {}
    assert one(resources, "ServiceMonitor")["spec"]["endpoints"][0]["authorization"] == {"credentials": credentials}
    made = {"mine": {"CANARYLOOP_TOKENS": SETTING}}
    for pod in pods(resources).values():
        assert settings_from(lay_out(resources, pod, tmp_path, made)).tokens.keys() == TOKENS.keys()


@pytest.mark.parametrize(("url", "names"), [("https://Loop.example:8443/a", ["loop.example"]), ("http://[::1]:80", [])])
def test_the_pods_answer_to_the_names_of_the_service_and_those_given(tmp_path, url, names):
    resources = render({"externalUrl": url, "settings": {"allowed_hosts": ["*.mine.example"]}}, release="a")
    hosts = settings_from(lay_out(resources, pods(resources)["a-canaryloop"], tmp_path)).allowed_hosts
    own = [f"a-canaryloop{rest}" for rest in ("", ".canaryloop", ".canaryloop.svc", ".canaryloop.svc.cluster.local")]
    assert list(hosts) == [*own, *names, "*.mine.example"]


def holds_a_secret(annotation):
    fields = [field.annotation for field in getattr(annotation, "model_fields", {}).values()]
    return "SecretStr" in str(annotation) or any(map(holds_a_secret, [*get_args(annotation), *fields]))


def test_no_secret_setting_is_let_into_the_config_map():
    secret = [name for name, field in Settings.model_fields.items() if holds_a_secret(field.annotation)]
    assert {"channels", "kafka_password"} <= set(secret)
    for name in secret:
        assert "kept in a Secret" in template({"settings": {name: "x"}}).stderr, name


def test_settings_arrive_as_they_were_typed(tmp_path):
    typed = {
        "buffer_bytes": 268435456,
        "second_review_share": 0.1,
        "anonymous_users": [0, -1, 10000000, "游客"],
        "handoff_tools": ['say "<hi>" & \\ go\n', "🙋"],
        "handoff_exempt_scenarios": [],
        "score_thresholds": {"a.b c": 0.0000001},
        "prices": {"our-model-1.5": {"input": 0.4, "output": 2, "cached_input": None}},
        "review_time_zone": "Asia/Shanghai",
    }
    resources = render({"settings": typed | {"kafka_replicas": None}})
    loaded = settings_from(lay_out(resources, pods(resources)["canaryloop"], tmp_path))
    assert loaded == Settings(
        **typed,
        data_dir=loaded.data_dir,
        allowed_hosts=loaded.allowed_hosts,
        tokens=SECRETS["tokens"],
        redaction_key=SECRETS["redactionKey"],
    )


def test_front_ends_and_workers_load_the_same_settings_and_secrets(tmp_path):
    resources = render(EVERYTHING)
    made = {"mine": {"CANARYLOOP_CLICKHOUSE_PASSWORD": "wins"}, "authority": {"ca.crt": "PEM"}, "user": {"name": "me"}}
    front_end, worker = (settings_from(lay_out(resources, pod, tmp_path, made)) for pod in pods(resources).values())
    assert front_end == worker
    assert (worker.kafka_servers, worker.kafka_username) == ("kafka-1:9093,kafka-2:9093", "me")
    assert worker.kafka_password.get_secret_value() == PASSWORD
    assert worker.clickhouse_password.get_secret_value() == "wins"
    assert worker.kafka_ca_file.read_text() == "PEM"
    assert not of_kind(resources, "StatefulSet")
    assert not re.search("overruled|hush-|kkkk|HOME|clickhouse:8443", output(template(EVERYTHING)))


@pytest.mark.parametrize(
    ("change", "restarts"),
    [
        ({"settings": {"maturity_minutes": 5}}, True),
        ({"clickhouse": KAFKA["clickhouse"] | {"password": "new"}}, True),
        ({"tokens": {"prometheus": TOKENS["read"]}}, True),
        ({"replicaCount": 4, **MONITORED}, False),
    ],
)
def test_pods_are_replaced_when_their_settings_change(change, restarts):
    before, after = pods(render(KAFKA)), pods(render(KAFKA | change))
    assert [before[name] != after[name] for name in before] == [restarts, restarts]


@each_mode
def test_commands_exist_and_listen_where_they_are_probed(values):
    for pod in pods(render(values)).values():
        flags, (port,) = parsed(container(pod)["args"]), container(pod)["ports"]
        assert (flags["host"], flags["port"]) == ("0.0.0.0", port["containerPort"])
        probes = [container(pod)[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        assert probes == [{"path": path, "port": port["name"]} for path in ("/healthz", "/healthz", "/readyz")]


@each_mode
def test_pods_are_confined_and_get_time_to_drain(values):
    for pod in pods(render(values)).values():
        # Kubernetes would set CANARYLOOP_PORT=tcp://... for the Service.
        assert pod["spec"]["enableServiceLinks"] is False
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container(pod)["securityContext"]["readOnlyRootFilesystem"]
        assert "/tmp" in [mount["mountPath"] for mount in container(pod)["volumeMounts"]]
        assert container(pod)["resources"].keys() == {"requests", "limits"}
        pause = (
            int(container(pod)["lifecycle"]["preStop"]["exec"]["command"][1]) if "lifecycle" in container(pod) else 0
        )
        assert pod["spec"]["terminationGracePeriodSeconds"] > pause + _LONGEST_DRAIN_SECONDS


def test_events_go_to_front_ends_alone_and_every_pod_is_scraped():
    resources = render(EVERYTHING)
    monitor = one(resources, "ServiceMonitor")
    reached = {
        service["metadata"]["name"]: selected(resources, service["spec"]["selector"])
        for service in of_kind(resources, "Service")
        if monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    }
    assert reached == {
        "canaryloop": ["canaryloop-0", "canaryloop-1", "canaryloop-2"],
        "canaryloop-worker": ["canaryloop-worker-0", "canaryloop-worker-1"],
    }
    assert monitor["metadata"]["labels"]["release"] == "monitoring"


@pytest.mark.parametrize(("values", "counts"), [({}, []), (KAFKA, [2]), (EVERYTHING, [3, 2])])
def test_only_pods_that_have_a_twin_get_a_disruption_budget(values, counts):
    resources = render(values)
    budgets = of_kind(resources, "PodDisruptionBudget")
    assert [len(selected(resources, each["spec"]["selector"]["matchLabels"])) for each in budgets] == counts


def test_the_longest_release_name_gives_names_that_kubernetes_takes():
    resources = render(EVERYTHING, release="r" * 53)
    assert max(len(each["metadata"]["name"]) for each in resources) <= 63
    assert len(pods(resources)) == 2


def test_the_image_is_tagged_with_the_version_of_the_package():
    assert container(pods(render({}))["canaryloop"])["image"] == f"canaryloop:{version('canaryloop')}"


def test_the_documented_install_gives_the_address_that_argo_and_flagger_call():
    (line,) = re.findall(r"^helm upgrade --install (.*)", "".join(documented("text")).replace("\\\n", ""), re.MULTILINE)
    arguments = shlex.split(line.replace("tokens.yaml", "-"))
    service = one(documents(output(run_tool("helm", "template", *arguments, text=documented("yaml")[0]))), "Service")
    address = "{name}.{namespace}.svc:{port}".format(**service["metadata"], port=service["spec"]["ports"][0]["port"])
    for folder in ("argo", "flagger"):
        text = "".join(file.read_text() for file in (ROOT / "deploy" / folder).rglob("*.yaml"))
        assert set(re.findall(r"http://(canaryloop[^/\s]*)", text)) == {address}


def test_the_documented_values_load_as_settings(tmp_path):
    made = {
        "canaryloop-passwords": {"CANARYLOOP_CLICKHOUSE_PASSWORD": "a", "CANARYLOOP_KAFKA_PASSWORD": "b"},
        "kafka-authority": {"ca.crt": "PEM"},
    }
    tokens, *examples = map(yaml.safe_load, documented("yaml"))
    assert examples
    for values in examples:
        resources = render(tokens | {"redactionKey": ""} | values)
        for pod in pods(resources).values():
            assert settings_from(lay_out(resources, pod, tmp_path, made)).model_fields_set >= values["settings"].keys()


def test_the_embedded_pod_answers_its_probes_and_keeps_events_across_a_restart(tmp_path):
    resources = render(MONITORED)
    pod = pods(resources)["canaryloop"]
    variables = lay_out(resources, pod, tmp_path)
    events = b"".join((ROOT / "examples/simulated-events.jsonl").read_bytes().splitlines(keepends=True)[:300])
    report = "/v1/compare?agent=bi&control=v2.2&canary=v2.3"
    with serving(container(pod)["args"], variables, tmp_path / "tmp") as client:
        assert probe(client, pod) == [200, 200, 200]
        sender = bearer("ingest") | {"Host": "canaryloop.canaryloop.svc.cluster.local:8470"}
        assert client.post("/v1/events", content=events, headers=sender).json()["accepted"] == 300
        assert "canaryloop_events_accepted_total" in scrape(client, resources, pod)
        assert client.get(report).status_code == 401
        before = client.get(report, headers=bearer("read")).raise_for_status().json()
    with serving(container(pod)["args"], variables, tmp_path) as client:
        assert client.get(report, headers=bearer("read")).raise_for_status().json()["metrics"] == before["metrics"]
