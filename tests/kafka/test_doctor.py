"""The doctor sees what other processes have refused."""

import pytest

from tests.backends import REDACTION_KEY
from tests.doctor.test_commands import run_printed
from tests.service.running import wait_until
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.kafka


def test_one_front_end_tells_of_anothers_refusals_and_of_dead_letters(cluster):
    first, second, _ = cluster.front_end(), cluster.front_end(), cluster.worker()
    first.client.post("/v1/events", content=lines([turn(1, agent="bi", latency_ms="slow")]))
    with cluster.application() as producer:
        producer.send(cluster.topic, lines([turn(2, agent="bi", type="tern")])).get(30)

    def refused():
        findings = second.client.get("/v1/doctor").json()["findings"]
        return {(f["fix"]["route"], f["agent"], f["subject"]) for f in findings if f["code"] == "refused"}

    expected = {("events", "bi", "invalid_value:latency_ms"), ("kafka", "bi", "unknown_type:type")}
    wait_until(lambda: refused() == expected, seconds=40, every=0.2)


def test_the_commands_for_dead_letters_run_as_printed(cluster, tmp_path):
    front_end, _ = cluster.front_end(), cluster.worker()
    with cluster.application() as producer:
        producer.send(cluster.topic, lines([turn(2, agent="bi", type="tern")])).get(30)
    wait_until(lambda: "dead-letters" in front_end.client.get("/v1/doctor").text, seconds=40, every=0.2)
    findings = front_end.client.get("/v1/doctor").json()["findings"]
    assert "CANARYLOOP_REDACTION_KEY" in findings[0]["fix"]["text"]
    (_, listed), (_, replayed) = run_printed(findings, tmp_path, redaction_key=REDACTION_KEY)
    assert ("unknown_type" in listed, "Still refused: 1." in replayed) == (True, True)
