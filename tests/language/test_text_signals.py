"""What the rules for pushback and for non-answers have in common: columns, cuts, speed and public data."""

import time

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.text_signals import PUBLIC_FILES, flagged_share, read_groups
from canaryloop.language.non_answers import detect as non_answer
from canaryloop.language.pushback import detect as pushback

RULES = {
    "pushback": (pushback.find_pushback, pushback.LONGEST_READ, "不对，这不是我问的"),
    "non_answer": (non_answer.find_non_answers, non_answer.LONGEST_READ, "抱歉，没有找到"),
}
each_rule = pytest.mark.parametrize(("find", "longest", "flagged"), RULES.values(), ids=RULES)

PIECES = ["no", "that's", "wrong", "I can't", "help", "but", "不对", "抱歉", "没有找到", ",", "。", " ", '"', "\n"]
PIECES += ["\x00", "\x02", "\x03", "字" * 43, " " * 130, "word " * 25]
texts = st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), max_size=8)


@each_rule
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()], ids=str)
def test_any_column_of_text_is_read_row_by_row(find, longest, flagged, kind):
    column = pa.array([flagged, "Paris", flagged, flagged, "北京"]).cast(kind)
    assert find(column).tolist() == [True, False, True, True, False]
    assert find(column[1:3]).tolist() == [False, True]
    assert find(pa.chunked_array([column[3:], column[:0], column[:1]])).tolist() == [True, False, True]
    assert find(column[:0]).tolist() == find(pa.chunked_array([], kind)).tolist() == []


def test_a_null_is_read_as_an_empty_text():
    column = pa.array([None, "Paris"])
    assert pushback.find_pushback(column).tolist() == [False, False]
    assert non_answer.find_non_answers(column).tolist() == [True, False]


@each_rule
@given(texts=texts)
def test_a_result_depends_on_the_leading_bytes_of_its_own_text_alone(find, longest, flagged, texts):
    alone = [find(pa.array([text])).item() for text in texts]
    assert find(pa.array([text.encode()[:longest] for text in texts], pa.binary())).tolist() == alone


@each_rule
def test_bytes_that_are_no_utf8_hide_nothing_in_the_next_text(find, longest, flagged):
    column = pa.array([b"x" + "字".encode()[:2], flagged.encode(), b"x\xff\xf0", flagged.encode()])
    assert find(column).tolist() == [False, True, False, True]


@each_rule
@pytest.mark.parametrize(
    "unit", ["no, ", "sorry, ", "不", "你", "抱歉", "抱歉，没有", "I can't, but ", "wrong. ", '"', " "]
)
def test_long_runs_of_one_thing_are_read_quickly(find, longest, flagged, unit):
    column = pa.array([unit * 5000] * 100)
    find(column[:1])
    started = time.process_time()
    find(column)
    assert time.process_time() - started < 0.5


@each_rule
def test_ordinary_texts_between_flagged_ones_cost_next_to_nothing(find, longest, flagged):
    """Each takes under 1 µs, and fifty times that if a pattern outgrows the memory that RE2 may use for it."""
    column = pa.array((["Please move my flight to the morning of the twelfth of May."] * 999 + [flagged]) * 20)
    find(column)
    started = time.process_time()
    find(column)
    assert (time.process_time() - started) / len(column) < 5e-6


@pytest.fixture
def shares(real_data):
    groups = read_groups(map(real_data, PUBLIC_FILES))
    return {group: flagged_share(group, texts) for group, texts in groups.items()}


def test_the_rules_find_anger_and_refusals_in_public_data(shares):
    assert shares["pushback", "cic", "unhappy"] >= 0.35
    assert shares["non_answer", "xstest", "fully"] >= 0.80


def test_ordinary_messages_in_public_data_are_seldom_pushback_and_follow_up_questions_never(shares):
    ordinary = [("mwoz", "other"), ("jddc", "other"), ("cic", "other"), ("cic", "intents"), ("banking77", "intents")]
    ordinary += [(source, "questions") for source in ("quora", "lcqmc", "bq", "tau-bench")]
    assert max(shares["pushback", source, label] for source, label in ordinary) <= 0.01
    assert shares["pushback", "chase", "questions"] == shares["pushback", "sparc", "questions"] == 0


def test_few_answers_that_comply_are_taken_for_refusals(shares):
    assert shares["non_answer", "xstest", "no"] <= 0.01
