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


def short_hash(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def agent_version(template, labels):
    """What the agent finds in its environment."""
    (container,) = template["spec"]["containers"]
    (variable,) = [each for each in container["env"] if each["name"] == "AGENT_VERSION"]
    if "valueFrom" not in variable:
        return variable["value"]
    return labels[re.fullmatch(r"metadata\.labels\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"])[1]]


class Controller:
    """`state` is progressing, paused, promoted or rolled back. `route` is the header and pattern of the canary."""

    route = None
    state = "promoted"

    def version_for(self, headers):
        matches = self.route and re.fullmatch(self.route[1], headers.get(self.route[0], ""))
        return self.canary if matches else self.control

    def _end(self, state):
        self.state, self.route = state, None
        if state == "promoted":
            self.control = self.canary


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
    """A Rollout's steps, after rollout/analysis.go and rollout/canary.go."""

    def __init__(self, resources, send, secrets):
        self._send, self._secrets = send, secrets
        self._read(resources)
        self.control, self._stable_hash = self.canary, self._hash

    def apply(self, resources):
        self._read(resources)
        self.state, self.route, self._run = "progressing", None, None
        self._steps = list(self._rollout["spec"]["strategy"]["canary"]["steps"])

    def tick(self):
        while self.state == "progressing":
            if not self._steps:
                self._stable_hash = self._hash
                return self._end("promoted")
            ((kind, step),) = self._steps[0].items()
            if kind == "setHeaderRoute":
                (match,) = step["match"]
                self.route = match["headerName"], match["headerValue"]["regex"]
            elif kind == "analysis":
                if not self._analyse(step):
                    return None
            else:
                assert kind == "setCanaryScale", f"{kind} is not modelled"
            self._steps.pop(0)
        return None

    def _read(self, resources):
        self._resources, self._rollout = resources, one(resources, "Rollout")
        template = self._rollout["spec"]["template"]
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
            self._end("rolled back")
            self._notify_of_abort()
        return phase == "Successful"

    def _argument(self, argument):
        match argument:
            case {"valueFrom": {"podTemplateHashValue": which}}:
                return {"Latest": self._hash, "Stable": self._stable_hash}[which]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                return self._rollout["metadata"]["name"]
        return argument["value"]

    def _notify_of_abort(self):
        (config,) = documents((ROOT / "deploy/argo/notifications.yaml").read_text())
        values = {"metadata.name": self._rollout["metadata"]["name"], "status.currentPodHash": self._hash}
        filled = {
            key: documents(re.sub(r"{{\.rollout\.([\w.]+)}}", lambda found: values[found[1]], text))[0]
            for key, text in config["data"].items()
        }
        for annotation in self._rollout["metadata"]["annotations"]:
            trigger, service = annotation.removeprefix("notifications.argoproj.io/subscribe.").split(".")
            (condition,) = filled[f"trigger.{trigger}"]
            assert condition["when"] == "rollout.status.abort == true"
            for template in condition["send"]:
                call = filled[f"template.{template}"]["webhook"][service]
                webhook, keys = filled[f"service.webhook.{service}"], self._secrets["argo-rollouts-notification-secret"]
                headers = {
                    each["name"]: re.sub(r"\$([\w-]+)", lambda found, keys=keys: keys[found[1]], each["value"])
                    for each in webhook["headers"]
                }
                self._send(call["method"], webhook["url"] + call["path"], json.loads(call["body"]), headers)


class Flagger(Controller):
    """An A/B analysis, after pkg/controller/scheduler.go and scheduler_hooks.go of Flagger."""

    def __init__(self, resources, send):
        self._send, self._phase = send, "Initialized"
        self._read(resources)
        self.control, self._applied = self.canary, self._hash

    def apply(self, resources):
        self._read(resources)
        self.state = "progressing"

    def tick(self):
        if self.state != "progressing":
            return
        if self._phase not in ("Progressing", "WaitingPromotion"):
            if self._all_pass("confirm-rollout", self._phase):
                self._restart()
            else:
                self._phase = "Waiting"
        elif self._applied != self._hash:
            self._restart()
        elif any(self._calls("rollback", self._phase)) or self._failed_checks >= self._analysis.get("threshold", 1):
            self._finish("Failed", "rolled back")
        elif not self._all_pass("rollout" if self.route else "pre-rollout", "Progressing"):
            self._failed_checks += 1
        elif self._iterations < self._analysis["iterations"]:
            ((header, value),) = self._analysis["match"][0]["headers"].items()
            self.route = header, value["regex"]
            self._iterations += 1
        elif self._all_pass("confirm-promotion", "Progressing"):
            self._finish("Succeeded", "promoted")
        else:
            self._phase, self._iterations = "WaitingPromotion", self._analysis["iterations"] - 1

    def _read(self, resources):
        self._resource = one(resources, "Canary")
        self._analysis = self._resource["spec"]["analysis"]
        assert not {"metrics", "stepWeight", "stepWeights"} & set(self._analysis), "These are not modelled"
        template = one(resources, "Deployment")["spec"]["template"]
        self._hash, self.canary = short_hash(template), agent_version(template, {})

    def _restart(self):
        self._phase, self._applied, self.route = "Progressing", self._hash, None
        self._iterations = self._failed_checks = 0

    def _finish(self, phase, state):
        self._phase = phase
        self._end(state)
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
