"""Bytes become the right text, or the whole file is refused."""

import io
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryloop.errors import InputError
from canaryloop.formats.text import find_encoding, text_lines
from canaryloop.ingest.files.load import send_files
from canaryloop.ingest.files.mapping import FieldMap
from tests.ingest.samples import NOW, TIME, json_lines, read, turn, write

CHINESE = [
    "发票怎么开？",
    "你好",
    "上个月华东的销售额是多少",
    "我要退款",
    "包邮吗",
    "密码忘了怎么办",
    "請問可以退貨嗎，谢谢",
]
TRADITIONAL = ["運費誰出？", "請問我的訂單什麼時候到", "帳號無法登入怎麼辦", "謝謝"]
WESTERN = ["I don’t know", "Größe 42", "a café in Zürich", "“ok”", "It’s 5 €", "naïve résumé"]


def table(text, english_rows=0):
    return "question,expected\r\n" + "Where is my parcel?,In Lyon.\r\n" * english_rows + f"{text},ok\r\n"


def decoded(content):
    return "".join(text_lines(io.BytesIO(content), find_encoding(io.BytesIO(content))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("english_rows", [0, 2000])
def test_one_chinese_cell_comes_out_right_among_any_amount_of_english(encoding, english_rows):
    texts = [table(text, english_rows) for text in [*CHINESE, "这个表情😀是什么意思"]]
    assert [decoded(text.encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("repeats", [20, 200, 20_000])
def test_one_chinese_question_comes_out_right_within_a_long_line_of_english(encoding, repeats):
    english = "The parcel is in Lyon. " * repeats
    texts = [json.dumps([english, text, english], ensure_ascii=False) for text in CHINESE]
    assert [decoded(text.encode(encoding)) for text in texts] == texts


@settings(max_examples=200)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_valid_utf8_is_always_read_as_utf8(text):
    assert decoded(text.encode()) == text


@pytest.mark.parametrize(("texts", "encoding"), [(WESTERN, "cp1252"), (TRADITIONAL, "big5")])
def test_another_encoding_is_refused_and_never_read_as_wrong_chinese(texts, encoding):
    for text in [*texts, " ".join(texts)]:
        with pytest.raises(InputError, match=r"not UTF-8, GBK or UTF-16.*Save the file as UTF-8"):
            decoded(table(text).encode(encoding))


def test_utf8_that_has_lost_any_one_byte_of_a_character_is_refused():
    for content in (table(text).encode() for text in [*CHINESE, *WESTERN]):
        for place in (place for place, byte in enumerate(content) if byte > 127):
            with pytest.raises(InputError, match="not UTF-8"):
                decoded(content[:place] + content[place + 1 :])


def test_nothing_is_sent_from_a_file_that_is_damaged_far_from_its_start(tmp_path):
    good = json_lines([turn(question="退货要几天？" * 100)] * 3000)
    path = write(tmp_path, "a.jsonl", good + json.dumps(turn(question="包邮吗"), ensure_ascii=False).encode("gbk"))
    with pytest.raises(InputError, match=r"a\.jsonl: Line 3001: The text is not UTF-8, as the rest is"):
        send_files(pytest.fail, [path], FieldMap(), NOW)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_that_ends_within_a_character_loses_only_its_last_row(tmp_path, encoding):
    rows = "".join(f"\nsignal,copy,bi,s,{TIME},{text}" for text in CHINESE[:3])
    path = write(tmp_path, "a.csv", f"type,kind,agent,session_id,time,text{rows}".encode(encoding)[:-1])
    events, messages = read(path)
    assert [each["text"] for each in events] == CHINESE[:2]
    assert messages == [f"{path}:4: The row is cut off within a character."]


def test_one_real_question_in_gbk_is_seldom_refused_and_its_damaged_utf8_always_is(real_data):
    records = map(json.loads, real_data("intents.jsonl").read_text(encoding="utf-8").splitlines())
    questions = [text for record in records for text in record.values() if isinstance(text, str) and len(text) > 7]
    chance, refused = random.Random(0), 0
    for question in chance.sample([text for text in questions if "\u4e00" <= text[0] <= "\u9fff"], 500):
        try:
            assert decoded(table(question).encode("gb18030")) == table(question)
        except InputError:
            refused += 1
        content = table(question).encode()
        place = chance.choice([place for place, byte in enumerate(content) if byte > 127])
        with pytest.raises(InputError):
            decoded(content[:place] + content[place + 1 :])
    assert refused <= 5
