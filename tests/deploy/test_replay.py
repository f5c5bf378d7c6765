"""Each controller's requests, replayed against the chart's pod. The traffic is simulated, and follows the route."""

import hashlib
import itertools
import json
import re
import time
from functools import cache
from urllib.parse import urlsplit

import pytest

from tests.access.tokens import TOKENS, bearer, secret
from tests.deploy.chart import container, lay_out, pods, render
from tests.deploy.containers import serving
from tests.deploy.controllers import Argo, Flagger
from tests.deploy.manifests import TOKEN, build
from tests.service.running import wait_until
from tests.service.traffic import lines

pytestmark = pytest.mark.slow

ADDRESS = "http://canaryloop.canaryloop.svc:8470"
# Far more than any of the controllers' default limits.
LONG = 12

built = cache(build)
AGENTS = [f"agent{number}" for number in range(40)]
names = iter(AGENTS)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Each workload's controller has a token for its agent alone."""
    tokens = TOKENS | {name: {"secret": secret(name), "roles": ["release"], "agent": name} for name in AGENTS}
    settings = {"evaluate_seconds": 0.2, "maturity_minutes": 0}
    resources, folder = render({"tokens": tokens, "settings": settings}), tmp_path_factory.mktemp("service")
    pod = pods(resources)["canaryloop"]
    with serving(container(pod)["args"], lay_out(resources, pod, folder), folder) as client:
        yield client
    assert "hush-" not in (folder / "serve.log").read_text()


def bucket(identifier):
    return f"{int.from_bytes(hashlib.sha256(identifier.encode()).digest()[:8]) % 100:02}"


class Cluster:
    """One workload under its controller, renamed so that tests can share the service."""

    def __init__(self, service, variant):
        self.client, self.variant, self.name = service, variant, next(names)
        self.token = secret(self.name)
        self.unreachable = lambda url: False
        self.sessions = itertools.count()
        self.secrets = {"argo-rollouts-notification-secret": {"canaryloop-token": secret("release")}}
        first = self.resources("v1")
        self.controller = Argo(first, self._send, self.secrets) if "argo" in variant else Flagger(first, self._send)
        self.serve(20)

    def release(self, tag, *, changed_setting=False):
        """Apply, and go on until the canary has traffic."""
        resources = self.resources(tag)
        if changed_setting:
            for each in resources:
                if each["kind"] in ("Deployment", "Rollout"):
                    each["spec"]["template"]["metadata"]["annotations"] = {"setting": "changed"}
        self.controller.apply(resources)
        return self.tick(3)

    def tick(self, times):
        for _ in range(times):
            self.controller.tick()
        return self.controller.state

    def run_to_end(self):
        wait_until(lambda: self.tick(1) != "progressing", seconds=120)
        return self.controller.state

    def serve(self, sessions, *, canary_fails=False):
        events, now = [], time.time()
        for number in itertools.islice(self.sessions, sessions):
            user, session = f"u{number // 2}", f"s{number}"
            version = self.controller.version_for({"x-user-bucket": bucket(user), "x-session-bucket": bucket(session)})
            common = {"agent": self.name, "session_id": session, "time": now}
            failed = number % 100 == 0 or (canary_fails and version == self.controller.canary and number % 2 == 0)
            events.append(common | {"type": "turn", "version": version, "turn_id": "1", "user_id": user})
            events.append(common | {"type": "outcome", "completed": not failed})
        receipt = self.client.post("/v1/events", content=lines(events), headers=bearer("ingest"))
        assert receipt.json()["accepted"] == len(events)

    def outcomes(self):
        """Return each rollout's `promoted`, or "open"."""
        rollouts = [self.rollout(number=number + 1) for number in range(self.rollout()["number"])]
        return [each["promoted"] if each["closed_at"] else "open" for each in rollouts]

    def rollout(self, part="", **query):
        return self.client.get(f"/v1/rollouts/{self.name}{part}", params=query, headers=bearer("read")).json()

    def decide(self, verdict):
        body = {"verdict": verdict, "reason": "A test."}
        self.client.post(f"/v1/rollouts/{self.name}/decision", json=body, headers=bearer("admin")).raise_for_status()

    def resources(self, tag):
        self.secrets["canaryloop-token"] = {"token": self.token}
        text = json.dumps(built(self.variant, tag)).replace(TOKEN, self.token)
        return json.loads(re.sub(r'(?<=["/])bi(?=["/])', self.name, text))

    def _send(self, method, url, body, headers):
        assert url.startswith(ADDRESS + "/")
        if self.unreachable(url):
            return None
        headers = headers | {"Host": urlsplit(url).netloc}
        return self.client.request(method, url.removeprefix(ADDRESS), json=body, headers=headers)


each_controller = pytest.mark.parametrize("variant", ["argo/by-session", "flagger/by-session"])


# Each controller and each routing once. The variants differ only in what test_manifests.py checks.
@pytest.mark.parametrize("variant", ["argo/by-user", "flagger/by-session"])
def test_a_good_a_bad_and_another_good_release(service, variant):
    cluster = Cluster(service, variant)
    enough_to_promote = 16_000 if variant.endswith("user") else 4_000
    for number, (tag, good) in enumerate([("v2", True), ("v3", False), ("v4", True)], 1):
        control = cluster.controller.control
        cluster.release(tag)
        cluster.serve(20)
        wait_until(lambda: cluster.rollout("/report")["arms"]["control"]["sessions"], seconds=120)
        assert cluster.tick(5 * LONG) == "progressing"
        assert cluster.controller.route

        cluster.serve(enough_to_promote if good else 2_000, canary_fails=not good)
        assert cluster.run_to_end() == ("promoted" if good else "not promoted")
        rollout = cluster.rollout()
        assert (rollout["number"], rollout["control"], rollout["canary"]) == (
            number,
            control,
            cluster.controller.canary,
        )
        assert rollout["closed_at"] and rollout["promoted"] is good
        assert rollout["share"] == (0.1 if variant.endswith("user") else 0.5)
        assert [each["code"] for each in cluster.rollout("/report")["warnings"] if each["blocks"]] == []
        actors = {each["action"]: each.get("by") for each in cluster.rollout("/history")["actions"]}
        closer = "release" if "argo" in variant and not good else cluster.name
        assert (actors["start"], actors["close"]) == (cluster.name, closer)


@each_controller
@pytest.mark.parametrize("token", ["unknown", "read", "release-ours"])
def test_a_token_that_is_refused_lets_no_release_begin(service, variant, token):
    cluster = Cluster(service, variant)
    cluster.token = secret(token)
    cluster.release("v2")
    assert (cluster.tick(LONG), cluster.controller.route) == ("progressing", None)
    assert "number" not in cluster.rollout()


@each_controller
def test_an_outage_neither_promotes_nor_rolls_back_and_lets_no_release_begin(service, variant):
    cluster = Cluster(service, variant)
    cluster.unreachable = lambda url: True
    cluster.release("v2")
    assert (cluster.tick(100 * LONG), cluster.controller.route) == ("progressing", None)

    cluster.unreachable = lambda url: False
    cluster.tick(3)
    cluster.unreachable = lambda url: True
    assert cluster.tick(100 * LONG) == "progressing"
    assert cluster.controller.route

    cluster.unreachable = lambda url: False
    cluster.decide("promote")
    assert cluster.run_to_end() == "promoted"


@each_controller
@pytest.mark.parametrize("verdict", ["promote", "rollback"])
def test_a_release_that_overtakes_another_does_not_get_its_verdict(service, variant, verdict):
    cluster = Cluster(service, variant)
    control = cluster.controller.control
    cluster.release("v2")
    cluster.decide(verdict)
    cluster.release("v3")
    assert cluster.tick(LONG) == "progressing"
    rollout = cluster.rollout()
    assert (rollout["number"], rollout["control"], rollout["canary"]) == (2, control, cluster.controller.canary)
    assert cluster.rollout(number=1)["closed_at"]


@each_controller
def test_a_retry_is_judged_afresh_even_if_the_last_close_was_lost(service, variant):
    cluster = Cluster(service, variant)
    cluster.release("v2")
    cluster.decide("rollback")
    cluster.unreachable = lambda url: url.endswith("/close")
    assert cluster.run_to_end() == "not promoted"
    assert cluster.rollout()["closed_at"] is None

    cluster.release("v2", changed_setting=True)
    assert cluster.tick(LONG) == "progressing"
    assert (cluster.rollout()["number"], cluster.rollout("/report")["verdict"]) == (2, "wait")


@each_controller
def test_an_inconclusive_rollout_holds_until_a_person_decides(service, variant):
    cluster = Cluster(service, variant)
    cluster.controller.apply(json.loads(json.dumps(cluster.resources("v2")).replace('"72h"', '"0.1s"')))
    cluster.tick(3)
    wait_until(lambda: cluster.rollout("/report")["verdict"] == "inconclusive", seconds=120)
    assert cluster.tick(LONG) == "progressing"
    cluster.decide("rollback")
    assert cluster.run_to_end() == "not promoted"


def test_argos_route_is_made_and_comes_back_whichever_pods_are_unready(service):
    cluster = Cluster(service, "argo/by-user")
    argo = cluster.controller
    argo.stable_ready_percent = 75
    cluster.release("v2")
    assert argo.route
    for ready in (False, True):
        argo.canary_ready = ready
        assert (cluster.tick(1), bool(argo.route)) == ("progressing", ready)
    cluster.decide("rollback")
    assert (cluster.tick(1), argo.route) == ("not promoted", None)


@each_controller
@pytest.mark.parametrize("decision", [None, "rollback", "promote"])
def test_a_revert_ends_the_release_as_not_promoted_and_a_retry_is_judged_afresh(service, variant, decision):
    cluster = Cluster(service, variant)
    cluster.release("v2")
    cluster.serve(20)
    if decision:
        cluster.decide(decision)
    assert cluster.release("v1") == cluster.tick(LONG) == "not promoted"
    assert (cluster.controller.route, cluster.outcomes()) == (None, [False])

    cluster.release("v2")
    assert (cluster.tick(LONG), cluster.outcomes()) == ("progressing", [False, "open"])


@each_controller
def test_a_revert_during_an_outage_ends_once_the_service_is_back(service, variant):
    cluster = Cluster(service, variant)
    cluster.release("v2")
    cluster.unreachable = lambda url: True
    cluster.release("v1")
    # Under Flagger, the first hook to get through is then `start`.
    cluster.unreachable = lambda url: url.endswith("/rollback")
    cluster.tick(LONG)
    cluster.unreachable = lambda url: False
    assert (cluster.tick(3), cluster.outcomes()) == ("not promoted", [False])


@each_controller
@pytest.mark.parametrize("last", ["promote", "rollback"])
def test_a_revert_of_a_release_that_could_not_start_ends_it(service, variant, last):
    cluster = Cluster(service, variant)
    cluster.release("v2")
    cluster.decide(last)
    cluster.run_to_end()
    cluster.serve(20)
    cluster.unreachable = lambda url: True
    cluster.release("v3")
    cluster.unreachable = lambda url: False
    assert cluster.release("v2" if last == "promote" else "v1") == "not promoted"
    assert (cluster.controller.route, cluster.outcomes()) == (None, [last == "promote"])


# Argo does not promote until its close is answered, so only Flagger can lose that.
@pytest.mark.parametrize(
    ("variant", "close_is_lost"),
    [("argo/by-session", False), ("flagger/by-session", False), ("flagger/by-session", True)],
)
def test_a_later_release_of_the_older_version_is_judged(service, variant, close_is_lost):
    cluster = Cluster(service, variant)
    older = cluster.controller.control
    cluster.release("v2")
    cluster.decide("promote")
    cluster.unreachable = lambda url: close_is_lost and url.endswith("/close")
    assert cluster.run_to_end() == "promoted"
    cluster.release("v1")
    assert (cluster.tick(LONG), cluster.outcomes()) == ("progressing", [True, "open"])
    assert (cluster.rollout()["control"], cluster.rollout()["canary"]) == (cluster.controller.control, older)
    cluster.decide("promote")
    assert cluster.run_to_end() == "promoted"
