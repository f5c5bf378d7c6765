import json
from collections import defaultdict

import pytest

from canaryloop.language.handoff import asks_for_human
from canaryloop.review.queue.blame import TurnFacts, blame

ASK, OTHER, HUMAN = "Why was my card charged twice?", "怎么修改收货地址？", "Let me talk to a human"
RESTATED = "I understand, but I was charged twice and my rent is due. Is there a supervisor I can talk to?"


def said(question, *reasons, repeats=False):
    return TurnFacts(question, reasons, repeats)


def complained(*reasons, repeats=False):
    return TurnFacts("No, that's wrong. Show me the right figure", reasons, repeats, complains=True)


@pytest.mark.parametrize(
    ("turns", "failed_outcome", "expected"),
    [
        ([said(ASK), said(HUMAN, "handoff")], False, {0: {"handoff"}}),
        ([said(OTHER), said("好的"), said("转人工", "handoff", "thumbs_down")], False, {1: {"thumbs_down", "handoff"}}),
        ([said(OTHER), said(ASK, "handoff")], False, {1: {"handoff"}}),
        ([said(HUMAN, "handoff")], False, {0: {"handoff"}}),
        ([said(ASK, "error"), said(OTHER), said(HUMAN, "handoff")], True, {0: {"error", "handoff", "failed_outcome"}}),
        ([said(OTHER), said(ASK), said("Thanks, bye")], True, {1: {"failed_outcome"}}),
        ([said(ASK), said("yes", "thumbs_down")], False, {1: {"thumbs_down"}}),
        ([said(ASK, "thumbs_down"), said(OTHER, "error")], False, {0: {"thumbs_down"}, 1: {"error"}}),
        (
            [
                said(OTHER),
                said(ASK, "reask"),
                said(""),
                said(ASK, "reask", repeats=True),
                said(ASK, "error", repeats=True),
            ],
            False,
            {1: {"reask", "error"}},
        ),
        ([said(""), said("")], True, {1: {"failed_outcome"}}),
        ([said(ASK), said(OTHER)], False, {}),
        ([said(OTHER), said(ASK, "pushback"), complained("pushback"), complained()], False, {1: {"pushback"}}),
        (
            [said(ASK, "pushback"), complained("thumbs_down"), said(HUMAN, "handoff")],
            True,
            {0: {"pushback", "thumbs_down", "handoff", "failed_outcome"}},
        ),
        ([said(ASK), said("", "pushback"), complained("error")], False, {0: {"pushback", "error"}}),
        ([said(ASK, "pushback"), complained(), said(OTHER)], True, {0: {"pushback"}, 2: {"failed_outcome"}}),
        (
            [said(ASK, "pushback", "reask"), complained(), said(ASK, "error", repeats=True)],
            False,
            {0: {"pushback", "reask", "error"}},
        ),
        ([said(ASK), said(RESTATED, "handoff")], False, {0: {"handoff"}}),
    ],
)
def test_reasons_count_against_the_turn_that_failed(turns, failed_outcome, expected):
    assert blame(turns, failed_outcome=failed_outcome) == expected


@pytest.mark.parametrize("reason", ["thumbs_down", "handoff"])
@pytest.mark.parametrize(
    ("question", "blamed"),
    [
        ("Where is my order 5512? If you cannot tell me, transfer me to a human", 1),
        ("My refund of $40 never arrived, let me talk to a human", 1),
        ("Let me talk to a human about my invoice", 1),
        ("我的退款还没到，转人工", 1),
        ("订单5512到哪了？查不到的话，请转人工", 1),
        ("发票开错了 转人工", 1),
        ("You're not helping at all. Let me talk to a human", 0),
        ("If you cannot tell me, transfer me to a human", 0),
        ("Yes, please connect me with someone who can help further. Thank you!", 0),
        ("你根本听不懂，转人工", 0),
        ("解决不了我的问题，帮我转人工客服吧", 0),
    ],
)
def test_the_blame_moves_back_only_from_a_turn_with_no_matter_of_its_own(question, blamed, reason):
    turns = [said("What are your opening hours?"), said(question, reason)]
    assert blame(turns, failed_outcome=False) == {blamed: {reason}}


def test_no_real_handoff_points_at_the_request_for_a_human(real_data):
    sessions = defaultdict(list)
    for event in map(json.loads, real_data("tau-airline.jsonl").read_text(encoding="utf-8").splitlines()):
        if event["type"] == "turn":
            reasons = ["handoff"] if "transfer_to_human_agents" in event.get("tools", []) else []
            sessions[event["session_id"]].append(said(event["question"], *reasons))
    blamed = [turns[index].question for turns in sessions.values() for index in blame(turns, failed_outcome=False)]
    assert (len(blamed), list(filter(asks_for_human, blamed))) == (48, [])
