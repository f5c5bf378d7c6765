"""The manifests, as the controllers would read them."""

import re
from collections import Counter
from functools import cache

import httpx2
import pytest
from jsonschema import Draft4Validator

from tests.deploy.controllers import AnalysisRun, header_pattern
from tests.deploy.manifests import TOKEN, build, one, schemas

VARIANTS = ["argo/by-user", "argo/by-session", "flagger/by-user", "flagger/by-session"]
BUILT_INTO_KUBERNETES = {"Service", "Deployment"}

built = cache(build)


def faults(resource, definitions):
    validator = Draft4Validator(schemas(definitions)[resource["apiVersion"], resource["kind"]])
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(resource)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_custom_resource_fits_its_controllers_schema(variant, real_data):
    custom = [each for each in built(variant) if each["kind"] not in BUILT_INTO_KUBERNETES]
    expected = {"AnalysisTemplate": 3, "Rollout": 1, "VirtualService": 1} if "argo" in variant else {"Canary": 1}
    assert Counter(each["kind"] for each in custom) == expected
    assert [fault for each in custom for fault in faults(each, real_data("crds"))] == []


def test_a_misspelt_field_fails(real_data):
    template = one(build("argo/by-user"), "AnalysisTemplate", "canaryloop-gate")
    template["spec"]["metrics"][0]["consecutiveSuccessLimits"] = 1
    canary = one(build("flagger/by-user"), "Canary")
    canary["spec"]["analysis"]["webhooks"][0]["retry"] = 1
    assert "consecutiveSuccessLimits" in faults(template, real_data("crds"))[0]
    assert "retry" in faults(canary, real_data("crds"))[0]


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_declared_share_is_the_share_of_the_buckets_that_are_routed(variant):
    if "argo" in variant:
        steps = one(built(variant), "Rollout")["spec"]["strategy"]["canary"]["steps"]
        header, pattern = header_pattern(one(built(variant), "VirtualService")["spec"]["http"][0]["match"])
        arguments = [each for step in steps for each in step.get("analysis", {}).get("args", [])]
        shares = [each["value"] for each in arguments if each["name"] == "share"]
    else:
        analysis = one(built(variant), "Canary")["spec"]["analysis"]
        header, pattern = header_pattern(analysis["match"])
        shares = [hook["metadata"]["share"] for hook in analysis["webhooks"] if "share" in hook["metadata"]]
    assert header == f"x-{variant.rpartition('-')[2]}-bucket"
    assert shares == [f"{sum(bool(re.fullmatch(pattern, f'{bucket:02}')) for bucket in range(100))}%"]


@pytest.mark.parametrize("tag", ["v2.3", "2.10", "20260914", "1e5", "true"])
def test_flagger_names_the_images_tag_as_text_in_every_hook_and_to_the_agent(tag):
    resources = build("flagger/by-session", tag)
    hooks = one(resources, "Canary")["spec"]["analysis"]["webhooks"]
    (container,) = one(resources, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert {hook["metadata"]["canary"] for hook in hooks} == {container["env"][0]["value"]} == {tag}
    assert {hook["metadata"]["token"] for hook in hooks} == {TOKEN}


def phases_of_argos_gate(reply, measurements, without=None):
    template = one(built("argo/by-user"), "AnalysisTemplate", "canaryloop-gate")
    run = AnalysisRun(template, {"name": "bi", "canary": "b"}, {"canaryloop-token": {"token": TOKEN}})
    run.metric.pop(without, None)
    for taken in range(1, measurements + 1):
        if (phase := run.measure(lambda *_: reply)) != "Running":
            return phase, taken
    return "Running", measurements


@pytest.mark.parametrize("verdict", ["wait", "inconclusive"])
def test_argo_pauses_after_thirty_days_without_a_decision(verdict):
    assert phases_of_argos_gate(httpx2.Response(200, json={"verdict": verdict}), 50_000) == ("Inconclusive", 43_200)


def test_argo_holds_through_a_week_of_errors():
    every_ten_seconds = 7 * 8640
    assert phases_of_argos_gate(None, every_ten_seconds)[0] == "Running"


@pytest.mark.parametrize(
    ("field", "reply", "phase"),
    [
        ("consecutiveSuccessLimit", httpx2.Response(200, json={"verdict": "wait"}), "Successful"),
        ("successCondition", httpx2.Response(200, json={"verdict": "wait"}), "Successful"),
        ("failureCondition", httpx2.Response(200, json={"verdict": "wait"}), "Failed"),
        ("consecutiveErrorLimit", None, "Error"),
    ],
)
def test_without_one_of_its_fields_argo_would_move_traffic_on_no_verdict(field, reply, phase):
    assert phases_of_argos_gate(reply, 50_000, without=field)[0] == phase
