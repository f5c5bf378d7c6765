"""Notifications from real processes, to receivers on loopback."""

import json
import signal
from contextlib import ExitStack

import pytest

from tests.notifications.receivers import KINDS, TOKEN, receiving
from tests.service.running import run_command, running_service, wait_until
from tests.support import make_certificate


@pytest.fixture
def receivers(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:
        yield {kind: stack.enter_context(receiving(kind)) for kind in KINDS}


def channels_of(receivers):
    return json.dumps({kind: receiver.channel() for kind, receiver in receivers.items()})


def test_the_command_tries_every_channel_and_names_those_that_fail(receivers, tmp_path):
    receivers["feishu"].replies = [(200, '{"code": 19024}', {})]
    done = run_command("notify", "test", cwd=tmp_path, channels=channels_of(receivers))
    assert (done.returncode, done.stdout.count(": sent.")) == (1, 3)
    assert "feishu: failed. It refused the message with code 19024" in done.stdout
    assert TOKEN not in done.stdout + done.stderr
    done = run_command("notify", "test", "feishu", "--json", cwd=tmp_path, channels=channels_of(receivers))
    assert json.loads(done.stdout) == {"channels": [{"channel": "feishu", "sent": True, "error": None}]}
    assert [receiver.titles for receiver in receivers.values()] == [["A test"]] * 4


@pytest.mark.parametrize(("names", "complaint"), [([], "No channel is set"), (["slak"], "There are: webhook, slack")])
def test_the_command_says_when_there_is_nothing_to_try(names, complaint, receivers, tmp_path):
    done = run_command("notify", "test", *names, cwd=tmp_path, channels=channels_of(receivers if names else {}))
    assert (done.returncode, complaint in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    certificate = make_certificate(tmp_path, "chat")
    with receiving("slack", certificate=certificate) as receiver:
        channels = channels_of({"slack": receiver})
        assert "not trusted" in run_command("notify", "test", cwd=tmp_path, channels=channels).stdout
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert run_command("notify", "test", cwd=tmp_path, channels=channels).stdout == "slack: sent.\n"


@pytest.mark.slow
def test_dead_channels_hold_up_no_other_and_are_caught_up_after_a_kill(receivers, tmp_path):
    settings = {"channels": channels_of(receivers), "public_url": "https://pages.test"}
    receivers["slack"].replies = [(503, "", {})] * 100
    receivers["webhook"].open.clear()

    def shows(service, *lines):
        text = service.client.get("/metrics").text
        assert TOKEN not in text
        return all(f"canaryloop_notifications_{line}" in text for line in lines)

    with running_service(tmp_path, **settings) as service:
        service.client.post("/v1/rollouts", json={"name": "web", "agent": "bi", "control": "v1", "canary": "v2"})
        service.client.post("/v1/rollouts/web/decision", json={"verdict": "rollback", "reason": "By eye."})
        sent = [f'sent_total{{channel="{kind}"}} 1' for kind in ("feishu", "dingtalk")]
        wait_until(lambda: shows(service, *sent, 'failed_total{channel="slack"} 1'), every=0.2)
        assert shows(service, 'pending{channel="slack"} 1', 'failed_total{channel="webhook"} 0')
        assert TOKEN not in service.log.read_text()
        service.stop(signal.SIGKILL)
    receivers["slack"].replies.clear()
    with running_service(tmp_path, **settings) as service:
        wait_until(lambda: shows(service, 'sent_total{channel="slack"} 1', 'pending{channel="slack"} 0'), every=0.2)
    assert [receivers[kind].titles for kind in ("slack", "feishu", "dingtalk")] == [["Roll back: web"]] * 3
