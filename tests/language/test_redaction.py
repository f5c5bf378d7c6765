"""What is replaced in a text, and what is left. Every value here is made up, or a network's test number."""

import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.errors import InputError
from canaryloop.events import CUT_MARK
from canaryloop.language.grouping.keys import asks_something, group_key
from canaryloop.language.reasks.detect import is_reask
from canaryloop.language.redaction.placeholders import Placeholders
from canaryloop.language.redaction.view import PLACEHOLDER
from canaryloop.settings import load_settings
from tests.language.private_values import CARD, EMAIL, IDENTITY, PHONE, SPELLINGS, VALUES

redact = Placeholders(b"k" * 32, {}).redact


def kinds(text):
    return PLACEHOLDER.sub(r"<\1>", redact(text))


@pytest.mark.parametrize(("kind", "spellings"), SPELLINGS)
@pytest.mark.parametrize("frame", ["{}", "请联系{}谢谢", "It is {}.", "a\n{}\n2 more", "2026-09-01 {}, 12", "x = '{}'"])
def test_every_spelling_of_a_value_gives_one_placeholder(kind, spellings, frame):
    placeholder = redact(spellings[0])
    assert PLACEHOLDER.fullmatch(placeholder)[1] == kind
    assert {each: redact(frame.format(each)) for each in spellings} == dict.fromkeys(
        spellings, frame.format(placeholder)
    )


def test_other_values_and_other_keys_give_other_placeholders():
    assert len({redact(spellings[0]) for _, spellings in SPELLINGS}) == len(SPELLINGS)
    assert Placeholders(b"x" * 32, {}).redact(PHONE) != redact(PHONE)


@pytest.mark.parametrize(
    "text",
    [
        f"订单号{CARD}还没发货", f"订单号：{PHONE}", f"order {CARD}", f"Order #{CARD}", f"my order number is {PHONE}",
        f"订单号 {CARD}、4012888888881881和5555555555554444", f"WHERE order_id IN ('{CARD}', '4012888888881881')",
        f"手机订单号{PHONE}", f"运单号{IDENTITY}", f"ORD{PHONE}", f"ORD-{CARD}", f"user_{PHONE}", f"user_id = {PHONE}",
        f"销售额为{PHONE}", f"{PHONE}元", f"¥{PHONE}", f"{PHONE}.50", f"0.{PHONE}", f"GNP > {PHONE}", "+12345678.50",
        "13,812,345,678", "2026-09-14 08:00:00.123456+08:00", "20260914080000", "1789372800", "1789372800123",
        "1789372800123456", "4111111111111112", "110105194912310021", "112-1234567-1234567", "2023 2024 2025 2026",
        "41111111-1111-1111-8111-138123456789", "4bf92f3577b34da6a13812345678f736", "10.138.123.45", "v1.138.1234",
        "电话 2026-09-14", "iPhone 12345678", "hotel 12345678", "130 200 300 400", "logo@2x.png", "react@18.2.0",
        "a risk-free-and-task-oriented-approach-to-it", "the token expired_yesterday_at_noon", "max_tokens: 4096",
        f'{{"order_id": {CARD}, "orderNo": "{PHONE}", "amount": {PHONE}, "userId": "{PHONE}", "orders": [{CARD}]}}',
    ],
)  # fmt: skip
def test_amounts_dates_orders_and_ids_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"订单号{CARD}，手机{PHONE}", f"订单号{CARD}，手机<phone>"),
        (f"查一下订单，{PHONE}", "查一下订单，<phone>"),
        (f"the phone number for the order is {PHONE}", "the phone number for the order is <phone>"),
        (f"{PHONE} 13912345678/13712345678", "<phone> <phone>/<phone>"),
        (f"tel{PHONE} vx{PHONE}", "tel<phone> vx<phone>"),
        ("电话：62345678，phone 4155550132", "电话：<phone>，phone <phone>"),
        ("1234 4111 1111 1111 1111 123", "1234 <card> 123"),
        (f"my ID is {IDENTITY}", "my ID is <identity>"),
        (f"card_id: {CARD}", "card_id: <card>"),
        (f"{PHONE}@qq.com", "<email>"),
        (f"LIKE '%{EMAIL}%'", "LIKE '%<email>%'"),
        (f"{EMAIL}{PHONE}", "<email><phone>"),
        ("Authorization: Bearer 0a1b2c3d4e5f6a7b8c9d", "Authorization: Bearer <secret>"),
        ("密钥是0a1b2c3d4e5f6a7b8c9d。", "密钥是<secret>。"),
        ('{"api_key": "0a1b2c3d4e5f6a7b8c9d"}', '{"api_key": "<secret>"}'),
        ("postgres://app:hunter2@db/shop", "postgres://app:<secret>@db/shop"),
        (f'{{"order": {{"id": 7}}, "to": {PHONE}, "n": 1.10}}', '{"order": {"id": 7}, "to": "<phone>", "n": 1.10}'),
        (f'{{"{EMAIL}" : [{PHONE},1e5]}}', '{"<email>" : ["<phone>",1e5]}'),
        (rf'{{"cut": "a\n{EMAIL}\u7535\u0031{PHONE[1:]}', r'{"cut": "a\n<email>\u7535<phone>'),
        (json.dumps(["电话 62345678"]), '["电话 <phone>"]'),
        (rf'["\ud83d {PHONE}", NaN, {PHONE}]', r'["\ud83d <phone>", NaN, "<phone>"]'),
    ],
)
def test_what_stands_around_a_value(text, expected):
    assert kinds(text) == expected


@given(st.sampled_from(VALUES), st.sampled_from(["", "\n", "\t", "电话", '"', "😀", "\\ "]), st.lists(st.booleans()))
def test_json_within_json_stays_json_and_hides_nothing(value, before, levels):
    text, expected = before + value, before + redact(value)
    for escaping in levels[:3]:
        text = json.dumps({"note": text, "n": [1.5, None]}, ensure_ascii=escaping)
    text = redact(text)
    for _ in levels[:3]:
        text = json.loads(text)["note"]
    assert text == expected


@given(
    st.lists(st.sampled_from([*VALUES, *' ,.-"\\[]{}:1a电\n', "订单号", "phone", CUT_MARK]), max_size=6).map("".join)
)
def test_redacting_again_changes_nothing(text):
    assert redact(once := redact(text)) == once


@pytest.mark.parametrize("value", [each for each in VALUES if "PRIVATE" not in each])
def test_a_cut_leaves_no_part_of_a_value(value):
    for length in range(3, len(value) + 1):
        left = PLACEHOLDER.sub("", redact(f"请联系{value[:length]}{CUT_MARK}").removesuffix(CUT_MARK))
        assert not re.search(r"[^\W请联系]", left), value[:length]


def test_patterns_from_the_settings():
    patterns = {
        "passport": r"\b[EG]\d{8}\b",
        "plate": r"车牌（?(?P<value>\p{Han}[A-Z]\w{5})",
        "word": "[a-z_]{12,}|x.+y",
    }
    own = Placeholders(b"k" * 32, patterns).redact
    text = own(f"护照E12345678，Ｅ１２３４５６７８，车牌（京A12345），{PHONE}")
    assert PLACEHOLDER.sub(r"<\1>", text) == "护照<passport>，<passport>，车牌（<plate>），<phone>"
    assert (len({match[0] for match in PLACEHOLDER.finditer(text)}), own(text)) == (3, text)
    assert json.loads(own('{"a": "x", "b": "y", "c": "x\\"y"}')) == {"a": "x", "b": "y", "c": own('x"y')}


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        ({"a": r"(?<=x)\d"}, "no lookaround"),
        ({"a": "("}, "is not RE2"),
        ({"a": r"\d*"}, "matches the empty text"),
        ({"a": r"^[^a]\$"}, r"has \^ or \$"),
        ({"A-1": "x"}, "small letters"),
    ],
)
def test_a_wrong_pattern_is_named(patterns, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(redaction_patterns=patterns)


@pytest.mark.parametrize("piece", ["a", "a.", "1", "1 ", "1-", "\\", "eyJ", "sk-", "token ", "a@", f"{PHONE},", "["])
def test_no_text_and_no_pattern_takes_long(piece):
    own = Placeholders(b"k" * 32, {"nested": "(a+)+b", "rereading": "a[^!]*!|a"}).redact
    started = time.process_time()
    own(f"{EMAIL} {piece * (50_000 // len(piece))}")
    assert time.process_time() - started < 5


@pytest.mark.parametrize("key", range(20))
def test_under_any_key_a_placeholder_is_one_entity(key):
    own = Placeholders(bytes([key]) * 32, {}).redact
    for frame in ("查一下{}的话费余额", "What is the balance of the account with the phone {}?"):
        first, same, other = (own(frame.format(each)) for each in (PHONE, "+86 138-1234-5678", "13912345678"))
        assert (is_reask(first, same), is_reask(first, other)) == (True, False)
        assert None is not group_key(first, opens_session=True) != group_key(other, opens_session=True)
    for reply in (f"我的手机号是{PHONE}", f"My email is {EMAIL}", EMAIL):
        assert not asks_something(own(reply))
