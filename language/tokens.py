"""Cuts text into pieces (Han characters, words, numbers) and labels them from the word lists."""

import re
import unicodedata
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from canaryloop.language import places, words

Kind = Literal["filler", "break", "term", "negation", "operation", "choice", "number", "period", "place", "id"]


class Token(NamedTuple):
    """One word or phrase. Different spellings of one meaning have the same `value`."""

    kind: Kind
    value: str


HAN = "〇\u3400-\u9fff"
_PIECE = re.compile(rf"[{HAN},.;:!?。\n]|\d++(?:,\d{{3}}(?!\d)|\.\d++)*+(?![A-Za-z_])|[^\W{HAN}]+[+#]*")
_CONTRACTION = re.compile(r"(?i)can['’]t|won['’]t|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b")
_EXPANSIONS = {"can't": "can not", "won't": "will not", "n't": " not", "'s": " is", "'m": " am"}
_LIST_NUMBER = re.compile(r"^\d{1,2}[.、)](?!\d)")
# 好不好 and 到了没 ask yes or no; they deny nothing.
_YES_OR_NO = re.compile(r"(.)[不没](?=\1)|(?<=\w\w)(?:不|没有?)(?=[?啊呀呢]|$)")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ments?|ie[sd]|[ey]?(?:ings?|ed|s)|ly|[ey])$")
_HAN_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
HAN_NUMERALS = frozenset(_HAN_DIGITS) | frozenset(_HAN_SCALES)
# Alone, these are mostly parts of ordinary words; the neighbours below make them numbers.
_WEAK_NUMERALS = frozenset("零一百千万亿")
_BEFORE_NUMBER = frozenset("第前")
_AFTER_NUMBER = frozenset("月号日天周年季岁元楼店区期")
_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9} | _HAN_SCALES


def split(text: str) -> list[str]:
    """Return the pieces of `text` in their own letter case, with full-width forms made plain."""
    # With its commonest marks replaced, Chinese is already normal, which is far quicker to establish.
    text = unicodedata.normalize("NFKC", text.replace("，", ",").replace("？", "?").replace("！", "!"))
    if text[:1].isdigit():
        text = _LIST_NUMBER.sub("", text)
    if "不" in text or "没" in text:
        text = _YES_OR_NO.sub("", text)
    if "'" in text or "’" in text:
        text = _CONTRACTION.sub(_expand, text)
    return _PIECE.findall(text)


def _expand(contraction: re.Match[str]) -> str:
    return _EXPANSIONS.get(contraction[0].lower().replace("’", "'"), "")


def stem(word: str) -> str:
    """Return a rough stem, which is the same for most inflections of a lower-case English word."""
    root = _SUFFIX.sub("", word)
    if len(root) > 3 and root[-1] == root[-2]:
        root = root[:-1]
    return root


def phrase(entry: str) -> tuple[str, ...]:
    """Return the pieces of one entry of a word list."""
    return tuple(entry.split("_") if entry.isascii() else entry)


def _build_lexicon() -> dict[tuple[str, ...], Token]:
    lexicon: dict[tuple[str, ...], Token] = {}

    def add(kind: Kind, entries: str, value: str = "") -> None:
        for entry in entries.split():
            spellings = entry.split("/")
            token = Token(kind, value or (stem(spellings[0]) if kind == "term" else spellings[0]))
            lexicon.update((phrase(spelling), token) for spelling in spellings)

    add("term", " ".join(word for word in words.CHATTER.split() if not word.isascii()))
    add("term", words.NOT_FACTS)
    add("filler", words.FILLER)
    add("term", words.SYNONYMS)
    add("break", ", . ; : ! ? 。")
    lexicon["\n",] = Token("break", "\n")
    add("negation", words.NEGATIONS, "not")
    add("operation", words.OPERATIONS)
    for choice, options in (words.RANKINGS | words.CHOICES).items():
        for option, entry in enumerate(options.split()):
            add("choice", entry, f"{choice}:{option}")
    add("period", words.PERIODS + words.WEEKDAYS)
    for (step, prefixes), (unit, names) in product(words.STEPS.items(), words.STEPPED_UNITS.items()):
        for prefix, name in product(prefixes.split(), names.split()):
            if prefix.isascii() == name.isascii():
                lexicon[phrase(prefix) + phrase(name)] = Token("period", f"{step}_{unit}")
    for month, entry in enumerate(words.MONTHS.split(), 1):
        add("period", entry, f"month {month}")
    for number, entry in enumerate(words.NUMBERS.split()):
        add("number", entry.strip("-"), str(number))
    for tens, entry in enumerate(words.TENS.split(), 2):
        add("number", entry, str(tens * 10))
    add("place", places.REGIONS + places.COUNTRIES + places.PROVINCES + places.CITIES)
    return lexicon


_LEXICON = _build_lexicon()
PERIODS_AND_PLACES = {pieces: token for pieces, token in _LEXICON.items() if token.kind in ("period", "place")}
_PHRASE_OPENINGS = frozenset(pieces[:2] for pieces in _LEXICON if len(pieces) > 1)
_SYNONYM_OF_STEM = {
    stem(pieces[0]): token for pieces, token in _LEXICON.items() if len(pieces) == 1 and token.kind == "term"
}
_WEEKDAYS = frozenset(map(phrase, words.WEEKDAYS.replace("/", " ").split()))
_LONGEST_PHRASE = max(map(len, _LEXICON))


@lru_cache(maxsize=1 << 15)
def label(piece: str) -> Token:
    """Return what one lower-case piece means by itself."""
    if known := _LEXICON.get((piece,)):
        return known
    if ordinal := _ORDINAL.fullmatch(piece):
        return Token("number", ordinal[1])
    if piece.replace(",", "").replace(".", "").isdecimal():
        return Token("number", piece.replace(",", ""))
    if piece in _SCALES and piece.isascii():
        return Token("number", str(_SCALES[piece]))
    if not piece.isalpha() or (len(piece) == 1 and piece.isascii()):
        return Token("id", piece)
    root = stem(piece)
    return _SYNONYM_OF_STEM.get(root) or Token("term", root)


def tokenize(pieces: list[str]) -> list[tuple[int, Token]]:
    """Label lower-case pieces, taking the longest phrase first. Each token comes with its position."""
    tokens = []
    end = 0
    for start, pair in enumerate(zip(pieces, [*pieces[1:], ""], strict=False)):
        if start < end:
            continue
        token = None
        if pair in _PHRASE_OPENINGS:
            token, end = _longest_phrase(pieces, start)
        if token is None:
            token = label(pair[0])
            if token.kind == "number" or pair[0] in HAN_NUMERALS:
                token, end = read_number(pieces, start, token)
        tokens.append((start, token))
    return tokens


def _longest_phrase(pieces: list[str], start: int) -> tuple[Token | None, int]:
    for end in range(min(start + _LONGEST_PHRASE, len(pieces)), start + 1, -1):
        if token := _LEXICON.get(tuple(pieces[start:end])):
            # 上周一 is last week's Monday: step back so that 周一 is read too.
            for back in (1, 2):
                if back < end - start and tuple(pieces[end - back : end + 1]) in _WEEKDAYS:
                    return token, end - back
            return token, end
    return None, start


def read_number(pieces: list[str], start: int, token: Token) -> tuple[Token, int]:
    """Read the number at `start`, which its unit may turn into a month, a quarter or a year."""
    end = start + 1
    value = token.value
    if pieces[start] in HAN_NUMERALS:
        while end < len(pieces) and pieces[end] in HAN_NUMERALS:
            end += 1
        numeral = "".join(pieces[start:end])
        if numeral in _WEAK_NUMERALS and not (
            _BEFORE_NUMBER.intersection(pieces[max(start - 1, 0) : start])
            or _AFTER_NUMBER.intersection(pieces[end : end + 1])
        ):
            return token, end
        value = _han_value(numeral)
    following = "".join(pieces[end : end + 2])
    if following.startswith("月"):
        return Token("period", f"month {value.lstrip('0')}"), end + 1 + (following == "月份")
    if following == "季度":
        return Token("period", f"q{value}"), end + 2
    if len(value) == 4 and value.startswith(("19", "20")):
        return Token("period", value), end + following.startswith("年")
    if following.startswith(("万", "亿", "千", "百")):
        return Token("number", _scaled(value, _HAN_SCALES[following[0]])), end + 1
    return Token("number", value), end


def _scaled(value: str, scale: int) -> str:
    # Dotted numbers such as 3.4.5 have no value to multiply.
    return f"{float(value) * scale:.15g}" if value.count(".") < 2 else f"{value}*{scale}"


def _han_value(numeral: str) -> str:
    """Return the digits of a Chinese numeral, whether it is spelt out (二〇二四) or has scales (三百五十)."""
    if not _HAN_SCALES.keys() & set(numeral):
        return "".join(str(_HAN_DIGITS[digit]) for digit in numeral)
    if len(numeral) > 16:
        return numeral
    total = digit = 0
    for character in numeral:
        scale = _HAN_SCALES.get(character)
        if scale is None:
            digit = _HAN_DIGITS[character]
        elif scale >= 10**4:
            total, digit = total - total % 10**8 + ((total % 10**8 + digit) or 1) * scale, 0
        else:
            total, digit = total + (digit or 1) * scale, 0
    return str(total + digit)
