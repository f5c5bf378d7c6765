import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.formats.lists import read_lines, read_words, write_lines, write_words

ITEMS = st.lists(st.text(st.sampled_from('a中1“”「」 ,，、;"\\\n\r\t\0\u2028n'), min_size=1).filter(str.strip))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("guaranteed, risk-free", ["guaranteed", "risk-free"]),
        ("保本、稳赚，无风险；包赚", ["保本", "稳赚", "无风险", "包赚"]),
        ("a,b\n\n c ,", ["a", "b", "c"]),
        ("1,720, $1,234,567.50", ["1,720", "$1,234,567.50"]),
        ("7,14,3000", ["7", "14", "3000"]),
        ('"Yes, we do", no', ["Yes, we do", "no"]),
        ("“保本”、「稳赚」，“好的，已退款”", ["保本", "稳赚", "好的，已退款"]),
        ("点击“退款”按钮，“确认”后", ["点击“退款”按钮", "“确认”后"]),
        ("2024,100", ["2024", "100"]),
        ('"\\ud83d\\ude00", "\\ud800"', ["😀", '"\\ud800"']),
        ('a 7" screen, "big" one', ['a 7" screen', '"big" one']),
    ],
)
def test_words_are_split_as_their_writer_meant(text, words):
    assert read_words(text) == words


def test_lines_keep_their_commas():
    assert read_lines('Hello, 你好，\r\n\n"two\\nlines"') == ["Hello, 你好，", "two\nlines"]


@given(ITEMS)
def test_a_written_list_reads_back_the_same(items):
    assert read_lines(write_lines(items)) == items
    assert read_words(write_words(items)) == read_words(write_words(items, "\n")) == items
