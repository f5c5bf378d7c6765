"""One made-up user's events among others', sent to a running service."""

from tests.retention.scene import SESSION, USER, WORD
from tests.service.running import wait_until
from tests.service.traffic import lines, outcome, turn

OTHERS = [event for number in range(20) for event in (turn(number), outcome(number))]
HERS = [
    turn(0, session_id=SESSION, user_id=USER, question=f"Where is my {WORD} order?", answer=WORD),
    {"type": "feedback", "kind": "thumbs_down", "agent": "bi", "session_id": SESSION, "time": 1_700_000_100},
]


def send(service, events):
    assert service.client.post("/v1/events", content=lines(events)).json()["accepted"] == len(events)


def her_item(service):
    def find():
        listed = service.client.get("/v1/review/items").json()["items"]
        return next((item for item in listed if item["session_id"] == SESSION), None)

    wait_until(find, 90, 0.2)
    return find()
