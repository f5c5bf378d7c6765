"""Reduces a question to the words that tell it from other questions. A word that no list has is always kept."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from canaryloop.language.grouping import words as lists
from canaryloop.language.tokens import HAN, HAN_NUMERALS, PERIODS_AND_PLACES, Token, phrase, read_number

# What is longer is pasted material with a request before or after it, and would take the rules seconds to read.
LONGEST_WHOLE = 4000


class Word(NamedTuple):
    """A word of a question. Different spellings of one meaning are equal."""

    kind: str
    """A class of `words.MOVABLE`, or topic, link, pointer, period, place, value, filler, asking or how."""
    text: str


DROPPED_KINDS = frozenset({"filler", "asking", "how"})

_LETTER = rf"[^\W{HAN}]"
# Signs such as < and $ are pieces. So is a hyphen that touches a digit: a minus, a range or part of an id.
_PIECE = re.compile(
    rf"[{HAN}]|\d++(?:[.,:]\d++){{0,8}}+(?![a-z_])|{_LETTER}++(?:@{_LETTER}++(?:\.[a-z]++)*+)?|\.\d++|!=|->|-(?=\d)"
    r"|(?<=[a-z]\b)-(?!\w)|[^\s\-'‘’`:()\[\]【】、~·]"
)
_CONTRACTION = re.compile(r"\bcan'?t\b|\bcannot\b|\bwon't|n't\b|(?<=\w)'(?:s|re|ve|ll|d|m)\b|\bwhats\b")
_EXPANSIONS = dict.fromkeys(["can't", "cant", "cannot"], "unable to") | {
    "won't": "not",
    "n't": " not",
    "'d": " would",
    "whats": "what",
}
_YES_OR_NO = re.compile(r"(?![不没有是能会要可])(.)不(?=\1)")
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
# 三四 is "three or four" and 三百五 is 350, so neither may be read digit by digit.
_LOOSE_NUMERAL = re.compile(r"(?:.*[百千万亿]|[一二两三四五六七八九])[一二两三四五六七八九]")
_BREAKS = frozenset(",.;!?。")
_QUOTES = frozenset('"“”《》「」')
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
# Stems to which -ing and -ed cost a final e: chang(e), mak(e), creat(e).
_LOST_E = re.compile(r"(?:[cvuz]|[^s]s|[nrd]g(?<![ioua]ng)|chang|[^aeo]at|creat|[bpdt]l|^[^aeiou]+[aeiou][^aeiouwxy])$")
_AROUND_MODAL = frozenset({"i", "we", "you", "it", "my", "the", "be", "not", "what", "how", "when", "where", "there"})
_AFTER_I = frozenset({"am", "have", "need", "want", "would", "can", "do", "was", "will", "should", "unable"})
_BEFORE_ARTICLE = frozenset(lists.BEFORE_ARTICLE.split())
_WEAK_FILLER = frozenset(lists.WEAK_FILLER.split())
_FILLER_OR_NAME = _WEAK_FILLER | {"a", "i", "will", "may"}
_FILLER = Word("filler", "")


def _build_lexicon() -> dict[tuple[str, ...], Word]:
    lexicon = {pieces: Word(*token) for pieces, token in PERIODS_AND_PLACES.items()}
    lexicon |= {(name,): Word("value", str(number)) for number, name in enumerate(_SMALL_NUMBERS.split())}
    classes = {
        "topic": lists.WHOLE_WORDS + lists.SYNONYMS,
        "filler": lists.FILLER + lists.WEAK_FILLER,
        "asking": lists.ASKING,
        "how": lists.ASKING_HOW,
        "link": lists.LINKS,
        "pointer": lists.POINTERS,
    }
    for kind, entries in (classes | lists.MOVABLE).items():
        for spellings in (entry.split("/") for entry in entries.split()):
            lexicon.update((phrase(spelling), Word(kind, spellings[0])) for spelling in spellings)
    return lexicon


_LEXICON = _build_lexicon()
_PREFIXES = frozenset(pieces[:end] for pieces in _LEXICON for end in range(2, len(pieces) + 1))


def normalise(text: str) -> str:
    """Return the text in lower case and plain width, with one kind of apostrophe. A long text keeps only its ends."""
    if len(text) > LONGEST_WHOLE:
        text = f"{text[: LONGEST_WHOLE // 2]}\n{text[-LONGEST_WHOLE // 2 + 1 :]}"
    # A Chinese comma between digits parts two numbers; it does not mark thousands.
    return unicodedata.normalize("NFKC", text.replace("，", ", ").replace("？", "?").replace("’", "'")).casefold()


def pieces_of(text: str) -> list[str]:
    """Return the Han characters, words, numbers and signs of `text`."""
    text = normalise(text)
    if "'" in text or "can" in text or "whats" in text:
        text = _CONTRACTION.sub(lambda found: _EXPANSIONS.get(found[0], ""), text)
    return _PIECE.findall(_YES_OR_NO.sub("", text) if "不" in text else text)


def read_clauses(pieces: list[str]) -> list[list[Word]]:
    """Return the words of each clause. Filler between quotation marks is kept, as part of a title or a value."""
    clauses: list[list[Word]] = [[]]
    quoted = False
    end = 0
    for start, pair in enumerate(pairwise([*pieces, ""])):
        piece = pair[0]
        if start < end:
            continue
        if piece in _BREAKS:
            clauses.append([])
        elif piece in _QUOTES:
            quoted = not quoted
        else:
            word, end = _phrase_at(pieces, start) if pair in _PREFIXES else (_plain_word(piece), start + 1)
            if word is None:
                word, end = _word_at(pieces, start)
            if quoted and word.kind in DROPPED_KINDS:
                word = Word("topic", " ".join(pieces[start:end]))
            clauses[-1].append(word)
    return [clause for clause in clauses if clause]


def without_tense(word: Word) -> Word:
    """Return the word with a regular past form made present."""
    if word.kind == "topic" and len(word.text) > 4 and word.text.endswith("ed"):
        return _look_up(_verb_of(word.text[:-2]))
    return word


def _phrase_at(pieces: list[str], start: int) -> tuple[Word | None, int]:
    found: tuple[Word | None, int] = None, start
    end = start + 2
    while end <= len(pieces) and (candidate := tuple(pieces[start:end])) in _PREFIXES:
        if candidate in _LEXICON:
            found = _LEXICON[candidate], end
        end += 1
    return found


@lru_cache(maxsize=1 << 15)
def _plain_word(piece: str) -> Word | None:
    """Return the word for a piece, or None if that depends on its neighbours."""
    word = _look_up(piece)
    return None if piece in _FILLER_OR_NAME or _opens_number(piece, word) else word


def _opens_number(piece: str, word: Word) -> bool:
    return piece in HAN_NUMERALS or (word.kind == "value" and word.text.replace(".", "").isdecimal())


def _word_at(pieces: list[str], start: int) -> tuple[Word, int]:
    piece, end = pieces[start], start + 1
    word = _look_up(piece)
    if _opens_number(piece, word):
        token, end = read_number(pieces, start, Token("number", word.text))
        if _LOOSE_NUMERAL.fullmatch(written := "".join(pieces[start:end])):
            return Word("value", written), end
        return Word("period" if token.kind == "period" else "value", token.value), end
    if piece in _FILLER_OR_NAME:
        before, after = pieces[start - 1] if start else ".", pieces[end] if end < len(pieces) else "."
        if _is_filler_between(before, piece, after):
            return _FILLER, end
        return (Word("topic", piece) if word.kind == "filler" else word), end
    return word, end


def _is_filler_between(before: str, piece: str, after: str) -> bool:
    """Return whether a word that could also be part of a name is only filler here."""
    if piece in _WEAK_FILLER:
        return before not in lists.SURNAMES and after != "的"
    if piece in ("will", "may"):
        return (before in _AROUND_MODAL and before != "the") or after in _AROUND_MODAL
    follows_listed = before in _BREAKS or _look_up(before).kind in (
        "filler",
        "asking",
        "how",
        "action",
        "question",
        "link",
    )
    if piece == "i":
        return follows_listed or before in ("if", "and", "did", "will", "that") or after in _AFTER_I
    opens_noun = after.isascii() and after.isalpha() and _look_up(after).kind not in ("filler", "link")
    return opens_noun and (follows_listed or before in _BEFORE_ARTICLE)


@lru_cache(maxsize=1 << 15)
def _look_up(piece: str) -> Word:
    if known := _LEXICON.get((piece,)):
        return known
    if not piece.isalpha():
        return Word("value", piece.replace(",", "") if _THOUSANDS.fullmatch(piece) else piece)
    root = _uninflected(piece)
    known = _LEXICON.get((root,))
    return known if known and known.kind in ("topic", *lists.MOVABLE) else Word("topic", root)


def _uninflected(word: str) -> str:
    """Remove -s and -ing only. A stemmer would also make one name of Daniel and Danielle."""
    if len(word) > 5 and word.endswith("ing"):
        return _verb_of(word[:-3])
    if len(word) > 4 and word.endswith("ies") and word != "movies":
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is", "as", "os")):
        return word[:-1]
    return word


def _verb_of(stem: str) -> str:
    if stem == "cancell" or (len(stem) > 3 and stem[-1] == stem[-2] and stem[-1] not in "lsf"):
        return stem[:-1]
    return stem + "e" if _LOST_E.search(stem) else stem
