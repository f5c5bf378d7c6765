"""Only a bounded part of a very long session is read, and it holds the turn that is asked for."""

from canaryloop.analysis.sessions import conversation
from canaryloop.analysis.sessions.conversation import read_conversation
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.review.queue.job import QueueFiller
from tests.analysis.given import AGENT, SETTINGS, add, feedback, turn
from tests.service.in_process import local_service


def test_a_long_session_is_read_around_a_turn(store, monkeypatch):
    turns = [turn("s", str(number), number, question=f"Where is order {number}?") for number in range(10)]
    about = {"agent": AGENT, "session_id": "s", "time": turns[-1]["time"]}
    dislike = about | {"type": "feedback", "kind": "thumbs_down", "turn_id": "5"}
    add(store, [*turns, dislike, about | {"type": "outcome", "completed": False}])
    settle(store, SETTINGS)

    with store.connection() as connection:
        whole = read_conversation(connection, AGENT, "s", "5")
        assert (len(whole.turns), *whole[1:]) == (10, False, 0, 0)
        assert whole.turns[5].reactions
        monkeypatch.setattr(conversation, "MOST_READ", 4)
        for around, first in (("", 0), ("1", 0), ("5", 3), ("9", 6)):
            expected = (whole.turns[first : first + 4], False, first, 6 - first)
            assert read_conversation(connection, AGENT, "s", around) == expected


def test_an_item_says_which_turns_of_a_long_session_it_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(conversation, "MOST_READ", 4)
    turns = [turn("s", str(number), number, question=f"Where is order {number}?") for number in range(10)]
    with local_service(tmp_path) as service:
        add(service.runtime.store, [*turns, feedback("thumbs_down", "s", "5", 11)])
        settle(service.runtime.store, SETTINGS)
        QueueFiller(service.runtime.review_service).fill()
        service.client.cookies.set("canaryloop_reviewer", "first")
        page = service.client.get("/review/next", follow_redirects=True).raise_for_status().text
    assert "10 turns, of which 4 to 7 are shown" in page
    assert 'aria-label="Turn 7"' in page and 'aria-label="Turn 3"' not in page
