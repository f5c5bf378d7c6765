"""Finds phone, card and identity numbers in a view, and leaves amounts, dates, orders and ids.

A number must match a shape and pass that shape's check. The words around it then decide.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stdnum import luhn
from stdnum.iso7064 import mod_11_2

from canaryloop.language.redaction.view import Found

_FLAGS = re.ASCII | re.IGNORECASE | re.VERBOSE
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", _FLAGS)
# `re` skips quickly to a pattern's first character only if that is a literal or one set, so these two begin with one.
_WITHIN_UUID = re.compile(r"-\w{4}-\w{4}-\w{4}-")
_RUN = re.compile(r"[+(0-9](?:(?<=\d)|[+(]?\d)(?:[ ().-]{0,3}+\d){6,}+(?:[ -]?x)?", _FLAGS)
_NOT_DIGIT = re.compile(r"[^0-9X]")
_BIRTH = re.compile(r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_ISSUED = re.compile(r"(?:4|5[1-5]|2[2-7]|35)\d{14,15}|3[47]\d{13}|3[068]\d{12}|(?:6\d|95)\d{14,17}")
_DATE = re.compile(r"(?:19|20)\d\d[.-]?[01]\d[.-]?[0-3]\d(?!\d)|\d\d?[.-]\d\d?[.-](?:19|20)\d\d|\d+\.\d+\Z")

PHONE_WORDS = ("电话", "手机号", "座机", "传真", "致电", "联系方式")
_PHONE_NAMES = "|".join(["phone", "tel", "fax", "mobile[ _]?n[ou]", "call[ ]me", "whatsapp", *PHONE_WORDS])
# What may stand between a number and the word that says what it is.
_LINK = (
    r"""(?:[\s"'`*_:：=\#.<>(\[|是为约达号码-]|编号|numbers?|mber|num|no|ids?|is|was|are|of|in|at|s(?![a-z])){0,12}\Z"""
)
_OF_SOMETHING = r"(?:(?:\ number)?\ (?:for|on|of|with)(?:\ [a-z]+){1,2})?"
_NAMED = {
    "phone": re.compile(
        rf"(?:(?<![a-z])(?:tele|cell|mobile|contact)?(?:{_PHONE_NAMES})"
        rf"|{'|'.join(PHONE_WORDS)}|(?-i:[a-z]{{2}}Phone)){_OF_SOMETHING}{_LINK}",
        _FLAGS,
    ),
    "card": re.compile(rf"(?:card|卡){_OF_SOMETHING}{_LINK}", _FLAGS),
    "identity": re.compile(rf"(?:identity|id[ _]?card|身份证|证件){_OF_SOMETHING}{_LINK}", _FLAGS),
}
_OTHER_THING = re.compile(
    rf"""(?:(?<![a-z])(?:order|invoice|tracking|transaction|trade|ticket|booking|reservation|shipment|waybill|serial
        |sku|imei|isbn|timestamp|amount|total|sum|price|cost|revenue|sales|profit|balance|budget|gmv|count|bytes|size
        |usd|cny|rmb)
    |订单|运单|单号|流水|交易号|发票|票号|序列号|时间戳|额|总计|合计|共计|收入|营收|利润|成本|价格|总价|预算|销量|数量)
    {_LINK}|(?:[$¥￥€£]|[\w)]\ [<>]=?)\ ?\Z""",
    _FLAGS,
)
# Not held against an identity number, which is also called an id.
_AN_ID = re.compile(rf"(?:(?<![a-z])id|(?-i:[a-z]I[dD])|编号){_LINK}", _FLAGS)
_UNIT = re.compile(r"\ ?(?:[元块万亿円%]|[美欧港日]元|(?:usd|cny|rmb|yuan|dollars?|bytes|ms)\b)", _FLAGS)
_PART_OF_MORE = re.compile(r"(?:[A-Za-z_]|\d\.|\b[A-Z]{2,5}-)\Z", re.ASCII)
_GLUED_WORD = re.compile(r"(?<![a-z])(?:mobile|call|wechat|[wv]x|v)\Z", _FLAGS)
_GOES_ON = re.compile(r"[a-z_]|\.\d", _FLAGS)
_LISTED = re.compile(r"""(?<!\d)(\d++)["']?\ ?(?:[,，、和]|and)\ ?["']?\Z""", _FLAGS)
_CONTEXT = 48
_MOST_LISTED = 20

_GAP = "[ ()（）－\u2010-\u2014\u00a0\u3000-]"
# For RE2. Whatever is found here has one of these, or a full-width digit or an escape, in its text as written.
HINTS = (
    rf"\d{{10}}|\d{{3}}{_GAP}+\d{{3,}}{_GAP}*\d{{3}}|\d{{7}}{_GAP}+\d{{4}}|\d{{3}}[.．)][ ]?\d{{3,4}}[.．-]\d{{4}}",
    rf"[+＋]\d(?:(?:{_GAP}|[.．])*\d){{7}}",
)
PHONE_HINT = _PHONE_NAMES, rf"(?:\D|\\u....)*\d(?:(?:{_GAP}|[.．])*\d){{6}}"


class _Shape(NamedTuple):
    """One way to write a number. `value` gives None if its check fails, and `needs_name` requires a telling word."""

    kind: str
    pattern: re.Pattern[str]
    value: Callable[[str], str | None]
    needs_name: bool


def _shape(kind: str, pattern: str, value: Callable[[str], str | None], *, needs_name: bool = False) -> _Shape:
    """Compile a shape. Its matches may overlap, since a number can follow others with only a space between."""
    return _Shape(kind, re.compile(rf"(?<!\d)(?=({pattern})(?!\d))", _FLAGS), value, needs_name)


def _digits(written: str) -> str:
    return _NOT_DIGIT.sub("", written.upper())


def _identity(written: str) -> str | None:
    return digits if _BIRTH.match(digits := _digits(written)) and mod_11_2.is_valid(digits) else None


def _any_card(written: str) -> str | None:
    return digits if luhn.is_valid(digits := _digits(written)) else None


def _issued_card(written: str) -> str | None:
    return _any_card(written) if _ISSUED.fullmatch(_digits(written)) else None


def _phone(written: str) -> str | None:
    """Return a phone number in one spelling: a Chinese one without 86 or 0, and any other with its country's code."""
    if _DATE.match(written):
        return None
    digits = _digits(written.replace("(0)", ""))
    if len(digits) == 10 and "+" not in written and digits[0] != "0":
        return "1" + digits
    digits = digits.lstrip("0")
    return digits.removeprefix("86").lstrip("0") if len(digits) > 11 else digits


_CHINA = r"(?:\(?(?:\+|00)?86\)?[ -]{0,2})"
_DASH = r"(?:[ .-]|\ -\ |\ \ )"
_FOURS = rf"\d{{4}}(?:{_DASH}\d{{4}}){{3}}"
_CARD = rf"\d{{13,19}}|{_FOURS}|\d{{4}}[ -]\d{{6}}[ -]\d{{4,5}}|\d{{6}}[ -]\d{{10,13}}"
# Of two that overlap, the earlier stands.
_SHAPES = (
    _shape("identity", r"\d(?:[ -]?\d){16}[ -]?[\dx]", _identity),
    _shape("card", rf"(?=62|95){_FOURS}{_DASH}\d{{1,3}}", _issued_card),
    _shape("card", _CARD, _issued_card),
    _shape("card", _CARD, _any_card, needs_name=True),
    _shape("phone", rf"(?:{_CHINA}|\+)?1[3-9]\d(?:{_DASH}?\d{{4}}[ -]?\d{{4}}|{_DASH}\d{{4}}{_DASH}\d{{4}})", _phone),
    _shape("phone", rf"{_CHINA}?1[3-9]\d(?:[ -]\d{{3}}[ -]\d{{5}}|\d[ -]\d{{4}}[ -]\d{{3}})", _phone),
    _shape("phone", r"(?:\+86[ -]?\(?0?|\(?0)(?:10|2\d|[3-9]\d\d)(?:\)\ ?|[ -])[2-9]\d{2,3}[ -]?\d{4}", _phone),
    _shape("phone", r"\+1[ .-]?\(?\d{3}\)?[ .-]?\d{3}[ .-]?\d{4}", _phone),
    _shape("phone", r"(?:1[ .-])?(?:\([2-9]\d\d\)\ ?\d{3}[ .-]|[2-9]\d\d[.-]\d{3}[.-])\d{4}", _phone),
    _shape("phone", r"\+[1-9](?:\d{9,14}|\d{0,2}(?=[ (-])(?:[ ()-]{0,2}\d){7,12})", _phone),
    _shape("phone", r"\(?\d(?:[ ().-]{0,2}\d){6,14}", _phone, needs_name=True),
)


def find_numbers(view: str) -> Iterator[Found]:
    if _WITHIN_UUID.search(view):
        view = _UUID.sub("_" * 36, view)
    taken = bytearray(len(view))
    for run in _RUN.finditer(view):
        for shape in _SHAPES:
            for match in shape.pattern.finditer(view, *run.span()):
                start, end = match.span(1)
                if taken.find(1, start, end) >= 0 or (shape.needs_name and start > run.start() + 1):
                    continue
                if (value := shape.value(match[1])) and _is_personal(view, start, end, shape):
                    taken[start:end] = b"\1" * (end - start)
                    yield Found(start, end, shape.kind, value)
            if taken.find(0, *run.span()) < 0:
                break


def _is_personal(view: str, start: int, end: int, shape: _Shape) -> bool:
    if _UNIT.match(view, end):
        return False
    head = _head_of_list(view, start, end - start)
    before = (view, max(0, head - _CONTEXT), head)
    if _NAMED[shape.kind].search(*before):
        return not (shape.needs_name and _GOES_ON.match(view, end))
    just_before = (view, max(0, start - 8), start)
    return not (
        shape.needs_name
        or _GOES_ON.match(view, end)
        or (_PART_OF_MORE.search(*just_before) and not _GLUED_WORD.search(*just_before))
        or _OTHER_THING.search(*before)
        or (shape.kind != "identity" and _AN_ID.search(*before))
    )


def _head_of_list(view: str, start: int, length: int) -> int:
    """Return where a list of numbers of one length begins. The word before the first applies to them all."""
    for _ in range(_MOST_LISTED):
        earlier = _LISTED.search(view, max(0, start - length - 8), start)
        if not earlier or len(earlier[1]) != length:
            break
        start = earlier.start()
    return start
