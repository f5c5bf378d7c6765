"""Finds a keyword in a text as its writer meant it. A number matches only whole, so `7 天` is not in "17 天"."""

import re
import unicodedata

_DIGIT = "[0-9０-９]"
_HAN = re.compile("[〇\u3400-\u9fff]")
_HAN_DIGITS, _HAN_SCALES = "一二两三四五六七八九", "十百千万"
_NUMBER = re.compile(rf"{_DIGIT}+(?:,{_DIGIT}{{3}}(?!{_DIGIT}))*(?:\.{_DIGIT}+)?")
_PIECE = re.compile(rf"{_NUMBER.pattern}| +|.", re.DOTALL)
_THOUSANDS = f"{_DIGIT}{{3}}(?!{_DIGIT})"
# A dash after a space or one of these words is a minus sign. After anything else it may mark a range.
_NUMBER_START = rf"(?<!{_DIGIT})(?<!{_DIGIT}\.)(?<![\s(（:：=为是了][-−])(?!(?<={_DIGIT},){_THOUSANDS})0*"
_NUMBER_END = rf"(?!{_DIGIT}|,{_THOUSANDS}|\.0*[1-9１-９])"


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
            pattern.append(r"\s*")
        if not (piece.isspace() and _changes_script(before, after)):
            pattern.append(_number_pattern(piece) if _NUMBER.match(piece) else re.escape(piece))
        else:
            pattern.append(r"\s*")
    return _start(keyword) + "".join(pattern) + _end(keyword)


def _changes_script(before: str, after: str) -> bool:
    return before[-1:].isalnum() and after[:1].isalnum() and bool(_HAN.match(before[-1])) != bool(_HAN.match(after))


def _number_pattern(number: str) -> str:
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
    # Only a numeral that would go on with the keyword's counts, so that 一起 is found in 周三一起.
    if keyword.startswith(tuple(_HAN_DIGITS)):
        return f"(?<![{_HAN_SCALES}零])"
    return f"(?<![{_HAN_DIGITS}])" if keyword.startswith(tuple(_HAN_SCALES)) else ""


def _end(keyword: str) -> str:
    if re.match(_DIGIT, keyword[-1:]):
        return _NUMBER_END
    numerals = _HAN_DIGITS + _HAN_SCALES + "零"
    return "" if keyword.strip(numerals) else f"(?![{numerals}])"
