"""Finds a keyword in a text as its writer meant it. A number matches only whole, so `7 天` is not in "17 天"."""

import re
import unicodedata

_DIGIT = "[0-9０-９]"
_HAN = re.compile("[〇\u3400-\u9fff]")
_HAN_DIGITS, _HAN_SCALES = "一二两三四五六七八九", "十百千万"
_THOUSANDS = f"{_DIGIT}{{3}}(?!{_DIGIT})"
# After four digits a comma is no separator of thousands, so 12345,678 is two numbers.
_SEPARATOR = f"(?<!{_DIGIT}{{4}}),"
_NUMBER = re.compile(rf"{_DIGIT}+(?:{_SEPARATOR}{_THOUSANDS})*(?:\.{_DIGIT}+)*")
_PIECE = re.compile(rf"{_NUMBER.pattern}| +|.", re.DOTALL)
_CURRENCY = "[$¥￥€£]"
_SPACES = r"[^\S\n]*"
# A dash is a minus sign at the start, and after a space or one of these marks. Elsewhere it may join a range.
_BEFORE_SIGN = rf"(?<![^\s(（:：=为是了$¥￥€£])(?<!{_DIGIT} )"
_NOT_NEGATIVE = "".join(f"(?<!{_BEFORE_SIGN}{sign})" for sign in ("[-−]", f"[-−]{_CURRENCY}", r"\*\*[-−]"))
_NUMBER_START = rf"(?<!{_DIGIT})(?<!{_DIGIT}\.){_NOT_NEGATIVE}(?!(?<={_DIGIT}{_SEPARATOR}){_THOUSANDS})0*"
_NUMBER_END = rf"(?!{_DIGIT}|{_SEPARATOR}{_THOUSANDS})"
_NO_FRACTION = r"(?!\.0*[1-9１-９])"


def has_keyword(text: str, keyword: str) -> bool:
    return re.search(keyword_pattern(keyword), text) is not None


def keyword_pattern(keyword: str) -> str:
    """Return a regular expression for a keyword, which Python and JavaScript read alike.

    A number may be written with or without separators, zeros at its ends or full-width digits. A space between
    Chinese and a number or a Latin word is optional. Everything else must be as the keyword has it.
    """
    pieces = _PIECE.findall(keyword)
    pattern = []
    for before, piece, after in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        if _changes_script(before, piece):
            pattern.append(_SPACES)
        if re.fullmatch(_SPACES, piece) and _changes_script(before, after):
            pattern.append(_SPACES)
        else:
            pattern.append(_number_pattern(piece) if _NUMBER.match(piece) else re.escape(piece))
    return _start(keyword) + "".join(pattern) + _end(keyword, "".join(pieces[-1:]))


def _changes_script(before: str, after: str) -> bool:
    return before[-1:].isalnum() and after[:1].isalnum() and bool(_HAN.match(before[-1])) != bool(_HAN.match(after))


def _number_pattern(number: str) -> str:
    if number.count(".") > 1:
        # In a version, a date or an address, each zero counts.
        return re.escape(number)
    whole, _, fraction = unicodedata.normalize("NFKC", number).replace(",", "").partition(".")
    grouped = "".join(
        (",?" if place and (len(whole) - place) % 3 == 0 else "") + _either_width(digit)
        for place, digit in enumerate(whole)
    )
    significant = "".join(map(_either_width, fraction.rstrip("0")))
    return grouped + (rf"\.{significant}0*" if significant else r"(?:\.0+)?")


def _either_width(digit: str) -> str:
    return f"[{digit}{chr(ord('０') + int(digit))}]"


def _start(keyword: str) -> str:
    if _NUMBER.match(keyword):
        return _NUMBER_START
    if re.match(_CURRENCY + _DIGIT, keyword):
        return _NOT_NEGATIVE
    # Only a numeral that would go on with the keyword's counts, so that 一次 is found in 10万一次.
    if re.match(f"[{_HAN_DIGITS}][十百千]", keyword):
        return "(?<![百千万零])"
    if keyword.startswith(tuple(_HAN_DIGITS)):
        return "(?<![十零])"
    return f"(?<!(?<![周期])[{_HAN_DIGITS}])" if keyword.startswith("十") else ""


def _end(keyword: str, last_piece: str) -> str:
    if _NUMBER.match(last_piece):
        # A second dot starts no fraction, so 192.168 is found in 192.168.1.1.
        return _NUMBER_END + ("" if last_piece.partition(".")[2].strip("0０") else _NO_FRACTION)
    numerals = _HAN_DIGITS + _HAN_SCALES + "零"
    return f"(?![{numerals}])" if re.fullmatch(f"[{_HAN_DIGITS}十][{numerals}]*", keyword) else ""
