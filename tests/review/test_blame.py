import pytest

from canaryloop.review.blame import TurnFacts, blame

ASK, OTHER, HUMAN = "Why was my card charged twice?", "怎么修改收货地址？", "Let me talk to a human"


def said(question, *reasons, repeats=False):
    return TurnFacts(question, reasons, repeats)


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
    ],
)
def test_reasons_count_against_the_turn_that_failed(turns, failed_outcome, expected):
    assert blame(turns, failed_outcome=failed_outcome) == expected
