"""Models of the two controllers, written from their source: what they send, and what they make of each reply.

Everything they send comes from the manifests, and goes to `send(method, url, body, headers)`, which gives a reply, or
None while the service cannot be reached. `tick` is one interval.
`secrets` are those that docs/guides/gates.md says to make.
"""

import hashlib
import json
import re
from collections import Counter

from tests.deploy.manifests import documents, one
from tests.support import ROOT

NOTIFICATIONS = documents((ROOT / "deploy/argo/notifications.yaml").read_text())[0]["data"]


def short_hash(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def agent_version(template, labels):
    """What the agent finds in its environment."""
    (container,) = template["spec"]["containers"]
    (variable,) = [each for each in container["env"] if each["name"] == "AGENT_VERSION"]
    if "valueFrom" not in variable:
        return variable["value"]
    return labels[re.fullmatch(r"metadata\.labels\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"])[1]]


def header_pattern(matches):
    """Return the header and the pattern of an Istio route's `match`."""
    ((header, value),) = matches[0]["headers"].items()
    return header, value["regex"]


class Controller:
    """`state` is progressing, paused, promoted or not promoted. `route` is the header and pattern of the canary."""

    route = None
    state = "promoted"

    def version_for(self, headers):
        matches = self.route and re.fullmatch(self.route[1], headers.get(self.route[0], ""))
        return self.canary if matches else self.control


class AnalysisRun:
    """One web metric, after analysis/analysis.go, utils/evaluate and metricproviders/webmetric of Argo Rollouts."""

    def __init__(self, template, given, secrets):
        arguments = {each["name"]: each.get("value") for each in template["spec"]["args"]} | given
        for each in template["spec"]["args"]:
            if source := each.get("valueFrom", {}).get("secretKeyRef"):
                arguments[each["name"]] = secrets[source["name"]][source["key"]]
        (metric,) = template["spec"]["metrics"]
        self.metric = json.loads(re.sub(r"{{args\.(\w+)}}", lambda found: arguments[found[1]], json.dumps(metric)))
        self.counts = Counter()

    def measure(self, send):
        """Take one measurement, and give the phase of the run."""
        web, counts = self.metric["provider"]["web"], self.counts
        headers = {each["key"]: each["value"] for each in web.get("headers", [])}
        phase = self._judge(send(web.get("method", "GET"), web["url"], web.get("jsonBody"), headers))
        counts[phase] += 1
        counts["taken"] += phase != "Error"
        counts["errors in a row"] = counts["errors in a row"] + 1 if phase == "Error" else 0
        counts["successes in a row"] = counts["successes in a row"] + 1 if phase == "Successful" else 0
        successes_needed = self.metric.get("consecutiveSuccessLimit", 0)
        if counts["errors in a row"] > self.metric.get("consecutiveErrorLimit", 4):
            return "Error"
        if counts["Inconclusive"] > self.metric.get("inconclusiveLimit", 0):
            return "Inconclusive"
        if counts["Failed"] > self.metric.get("failureLimit", 0):
            return "Failed"
        if 0 < successes_needed <= counts["successes in a row"]:
            return "Successful"
        assert "count" in self.metric or "interval" not in self.metric, "Argo refuses a step that runs for ever"
        if counts["taken"] >= self.metric.get("count", 1):
            return "Inconclusive" if successes_needed else "Successful"
        return "Running"

    def _judge(self, reply):
        if reply is None or not 200 <= reply.status_code < 300:
            return "Error"
        try:
            result = reply.json()
        except ValueError:
            return "Successful"
        for key in self.metric["provider"]["web"].get("jsonPath", "{$}").strip("{}").split(".")[1:]:
            if key not in result:
                return "Error"
            result = result[key]
        success, failure = (self._holds(self.metric.get(f"{key}Condition"), result) for key in ("success", "failure"))
        if failure or (failure is None and success is False):
            return "Failed"
        return "Inconclusive" if success is False else "Successful"

    @staticmethod
    def _holds(condition, result):
        if condition is None:
            return None
        key, value = re.fullmatch(r'result(?:\.(\w+))? == "(.*)"', condition).groups()
        return (result.get(key) if key else result) == value


class Argo(Controller):
    """A Rollout, after rollout/analysis.go, canary.go and trafficrouting.go, and the notifications engine.

    A test may set `canary_ready`, which says whether the canary has a ready pod, and `stable_ready_percent`.
    """

    canary_ready, stable_ready_percent = True, 100

    def __init__(self, resources, send, secrets):
        self._send, self._secrets = send, secrets
        self._read(resources)
        self.control, self._stable_hash = self.canary, self._hash
        self._revision, self._aborted, self._weight, self._notified = 1, False, 0, set()
        self._notify()

    def apply(self, resources):
        """A return to the stable version runs no step, and is no abort."""
        self._read(resources)
        self._revision, self._aborted, self._weight, self._run = self._revision + 1, False, 0, None
        self.state = "not promoted" if self._hash == self._stable_hash else "progressing"
        self._steps = list(self._strategy["steps"])
        self._set_route()
        self._notify()

    def tick(self):
        while self.state == "progressing" and self._take_step():
            pass
        self._set_route()
        self._notify()

    def _take_step(self):
        """Return whether the current step is complete."""
        if not self._steps:
            self.state, self.control, self._stable_hash = "promoted", self.canary, self._hash
            return False
        ((kind, step),) = self._steps[0].items()
        assert kind in ("analysis", "setCanaryScale", "setWeight"), f"{kind} is not modelled"
        if kind == "setWeight":
            self._weight = step
        if complete := self._analyse(step) if kind == "analysis" else self.canary_ready:
            self._steps.pop(0)
        return complete

    def _set_route(self):
        """Argo works the weight out afresh each time, but moves no traffic to a stable version that lacks pods."""
        weight = self._weight if self.state in ("progressing", "paused") and self.canary_ready else 0
        assert weight in (0, 100), "Any other weight sends one user to both versions"
        threshold = self._strategy.get("replicaProgressThreshold", {"type": "Percent", "value": 100})
        assert threshold["type"] == "Percent", "A number of pods is not modelled"
        if weight or self.stable_ready_percent >= threshold["value"]:
            (name,) = self._strategy["trafficRouting"]["istio"]["virtualService"]["routes"]
            first = one(self._resources, "VirtualService")["spec"]["http"][0]
            assert first["name"] == name, "Istio takes the first route that matches"
            self.route = header_pattern(first["match"]) if weight else None

    def _read(self, resources):
        self._resources, self._rollout = resources, one(resources, "Rollout")
        template, self._strategy = self._rollout["spec"]["template"], self._rollout["spec"]["strategy"]["canary"]
        self._hash = short_hash(template)
        self.canary = agent_version(template, {"rollouts-pod-template-hash": self._hash})

    def _analyse(self, step):
        if self._run is None:
            (reference,) = step["templates"]
            template = one(self._resources, "AnalysisTemplate", reference["templateName"])
            given = {each["name"]: self._argument(each) for each in step["args"]}
            self._run = AnalysisRun(template, given, self._secrets)
        phase = self._run.measure(self._send)
        if phase == "Successful":
            self._run = None
        elif phase == "Inconclusive":
            self.state = "paused"
        elif phase in ("Failed", "Error"):
            self.state, self._aborted = "not promoted", True
        return phase == "Successful"

    def _argument(self, argument):
        match argument:
            case {"valueFrom": {"podTemplateHashValue": which}}:
                return {"Latest": self._hash, "Stable": self._stable_hash}[which]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return self._rollout["metadata"]["name"]
        return argument["value"]

    def _notify(self):
        """Send each notification whose condition has come true. One that fails is sent again while that holds."""
        status = {"abort": self._aborted, "currentPodHash": self._hash, "stableRS": self._stable_hash}
        for annotation in self._rollout["metadata"]["annotations"]:
            trigger, service = annotation.removeprefix("notifications.argoproj.io/subscribe.").split(".")
            (condition,) = documents(NOTIFICATIONS[f"trigger.{trigger}"])[0]
            if not all(self._is_true(part, status) for part in condition["when"].split(" && ")):
                self._notified.discard(trigger)
            elif trigger not in self._notified and self._deliver(*condition["send"], service, status):
                self._notified.add(trigger)

    def _is_true(self, condition, status):
        return {
            "rollout.status.abort == true": status["abort"],
            "rollout.status.stableRS == rollout.status.currentPodHash": status["stableRS"] == status["currentPodHash"],
            'rollout.metadata.annotations["rollout.argoproj.io/revision"] not in [nil, "1"]': self._revision > 1,
        }[condition]

    def _deliver(self, template, service, status):
        rollout, keys = self._rollout | {"status": status}, self._secrets["argo-rollouts-notification-secret"]
        text = re.sub(
            r"{{\.rollout\.(\w+)\.(\w+)}}",
            lambda found: rollout[found[1]][found[2]],
            NOTIFICATIONS[f"template.{template}"],
        )
        call = documents(text)[0]["webhook"][service]
        (webhook,) = documents(NOTIFICATIONS[f"service.webhook.{service}"])
        headers = {
            each["name"]: re.sub(r"\$([\w-]+)", lambda found: keys[found[1]], each["value"])
            for each in webhook["headers"]
        }
        reply = self._send(call["method"], webhook["url"] + call["path"], json.loads(call["body"]), headers)
        return reply is not None and reply.is_success


class Flagger(Controller):
    """An A/B analysis, after pkg/controller/scheduler.go, scheduler_hooks.go and pkg/canary/spec.go of Flagger."""

    def __init__(self, resources, send):
        self._send, self.phase = send, "Initialized"
        self._read(resources)
        self.control, self._applied, self._promoted = self.canary, self._hash, self._hash

    @property
    def state(self):
        if self._has_changed or self.phase not in ("Initialized", "Succeeded", "Failed"):
            return "progressing"
        return "not promoted" if self.phase == "Failed" else "promoted"

    @property
    def _has_changed(self):
        """A return to the promoted spec is no change, so a release that is under way goes on."""
        return self._hash not in (self._applied, self._promoted)

    def apply(self, resources):
        self._read(resources)

    def tick(self):
        if self.state != "progressing":
            return
        if self.phase == "Promoting":
            self.phase, self.route = "Finalising", None
        elif self.phase == "Finalising":
            self._promoted = self._applied
            self._finish("Succeeded")
        elif self.phase not in ("Progressing", "WaitingPromotion"):
            if self._all_pass("confirm-rollout", self.phase):
                self._restart()
            else:
                self.phase = "Waiting"
        elif self._has_changed:
            self._restart()
        elif any(self._calls("rollback", self.phase)) or self._failed_checks >= self._analysis.get("threshold", 1):
            self._applied = self._hash
            self._finish("Failed")
        elif not self._all_pass("rollout" if self.route else "pre-rollout", "Progressing"):
            self._failed_checks += 1
        elif self._iterations < self._analysis["iterations"]:
            self.route = header_pattern(self._analysis["match"])
            self._iterations += 1
        elif self._all_pass("confirm-promotion", "Progressing"):
            self.phase, self.control = "Promoting", self.canary
        else:
            self.phase, self._iterations = "WaitingPromotion", self._analysis["iterations"] - 1

    def _read(self, resources):
        self._resource = one(resources, "Canary")
        self._analysis = self._resource["spec"]["analysis"]
        assert not {"metrics", "stepWeight", "stepWeights"} & set(self._analysis), "These are not modelled"
        template = one(resources, "Deployment")["spec"]["template"]
        self._hash, self.canary = short_hash(template), agent_version(template, {})

    def _restart(self):
        self.phase, self._applied, self.route = "Progressing", self._hash, None
        self._iterations = self._failed_checks = 0

    def _finish(self, phase):
        self.phase, self.route = phase, None
        self._all_pass("post-rollout", phase)

    def _all_pass(self, kind, phase):
        return all(self._calls(kind, phase))

    def _calls(self, kind, phase):
        """Lazy, since Flagger stops at the first hook that settles the matter."""
        for hook in self._analysis["webhooks"]:
            if hook.get("type", "rollout") == kind:
                body = {"name": self._resource["metadata"]["name"], "namespace": "default", "phase": phase}
                reply = self._send(
                    "POST", hook["url"], body | {"checksum": self._applied, "metadata": hook["metadata"]}, {}
                )
                yield reply is not None and reply.status_code <= 202
