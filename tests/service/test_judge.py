"""The live judge in a service, from its scores to their calibration."""

import json
from datetime import timedelta

from canaryloop.clock import utc_now
from tests.judge_server import grades, judge_server
from tests.service.in_process import invoke, local_service


def test_live_scores_are_reviewed_and_the_decisions_calibrate_the_judge(tmp_path):
    turn = {"type": "turn", "agent": "bi", "turn_id": "1", "time": (utc_now() - timedelta(hours=2)).isoformat()}
    events = [
        turn | {"session_id": "a", "version": "v1", "question": "华东区的销售额是多少？", "answer": "420 万"},
        turn | {"session_id": "b", "version": "v2", "question": "How many refunds were there?", "answer": "不知道"},
        turn | {"type": "feedback", "kind": "thumbs_down", "session_id": "a"},
    ]

    def items():
        return service.client.get("/v1/review/items").json()["items"]

    with judge_server(lambda material: grades(1 if material["answer"] == "不知道" else 5)) as server:
        settings = server.settings(tmp_path)
        with local_service(tmp_path, **settings) as service:
            service.client.post("/v1/events", json=events).raise_for_status()
            service.tick()
            assert items()
        assert server.requests == []

        with local_service(tmp_path, judge_daily_cap=1000, judge_sample_share=1, **settings) as service:
            # The first tick judges, and the second queues the score.
            service.tick(), service.tick(1)
            assert ["low_score"] in [item["reasons"] for item in items()]
            report = service.client.get("/v1/compare", params={"control": "v1", "canary": "v2"}).json()
            assert [report["metrics"]["score:judge"][arm] for arm in ("control", "canary")] == [1, 0]
            assert len(server.requests) == 2
            for item in items():
                review = {"reviewer": "a", "decision": "confirmed" if item["session_id"] == "b" else "dismissed"}
                service.client.post(f"/v1/review/items/{item['id']}/reviews", json=review).raise_for_status()
            done = invoke("judge", "calibrate", "--json", "--url", service.url, **settings)
            shown = invoke("judge", "calibrate", "--url", service.url, **settings)

    measured = json.loads(done.stdout)
    assert (measured["counts"]["both_pass"], measured["counts"]["both_fail"]) == (1, 1)
    assert done.returncode == 1 and "chance alone" in measured["warning"]
    assert "Agreement 100.0% 34.2% to 100.0%" in " ".join(shown.stdout.split())
    assert len(json.loads((tmp_path / "calibration.json").read_text())) == 1
