"""What a score's name and value stand for: a vote, a correction, a signal, an outcome, or just a number."""

import logging
import re
from collections.abc import Mapping
from functools import lru_cache

from canaryloop.formats.names import quote
from canaryloop.ingest.traces.evaluations import LABEL_VALUES, VOTE_NAMES, fold
from canaryloop.ingest.traces.rows import Span
from canaryloop.settings.langfuse import Meaning, Role, Rule, read_range
from canaryloop.signals import SIGNAL_KINDS

_log = logging.getLogger(__name__)

_USUAL_NAMES: dict[Role, str] = {
    "vote": """
        user_vote user_thumb user_reaction user_like thumbs_up_down thumbs_feedback like_dislike user_explicit_feedback
        用户反馈 反馈 赞踩 点赞点踩
    """,
    "correction": "correction user_correction corrected_output 纠正 纠错 用户纠正",
    "outcome": "outcome task_completed 是否解决 任务完成",
    "copy": "copied user_copy 复制",
    "handoff": "human_handoff 转人工",
}
_RETRACTIONS = frozenset({"retract", "neutral", "none", "cleared", "取消", "撤销", "撤回"})
# A button with a name of its own. Under `thumbs_up`, 0 is as often the other thumb as a click taken back.
_DOWN_BUTTON: Rule = {"1": "thumbs_down", "0": "retract", **dict.fromkeys(_RETRACTIONS, "retract")}
_BUTTONS: dict[str, Rule] = {
    **dict.fromkeys(("thumbsup", "like", "upvote", "点赞", "赞"), "vote"),
    **dict.fromkeys(("thumbsdown", "dislike", "downvote", "点踩", "踩"), _DOWN_BUTTON),
}
_USUAL_RULES: dict[str, Rule] = {
    **dict.fromkeys(VOTE_NAMES, "vote"),
    **{fold(name): role for role, names in _USUAL_NAMES.items() for name in names.split()},
    **{fold(kind): kind for kind in SIGNAL_KINDS},
    **_BUTTONS,
}
_YES = """
    thumbs_up thumb_up upvote liked helpful 👍 点赞 好 好评 满意 有用 有帮助 是 正确
    completed resolved solved success 已解决 解决 完成 已完成 成功
"""
_NO = """
    thumbs_down thumb_down downvote disliked unhelpful not_helpful 👎 点踩 差 差评 不满意 没用 无用 没帮助 否 错误
    not_completed unresolved unsolved failure 未解决 未完成 失败
"""
_WORDS = LABEL_VALUES | {fold(word): value for words, value in ((_YES, 1.0), (_NO, 0.0)) for word in words.split()}
_SKIN_TONES = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")
_NUMBER = re.compile(r"\s*[-+]?\d{1,15}(\.\d+)?\s*")
_YES_AND_NO: dict[Role, tuple[Meaning, Meaning]] = {
    "vote": ("thumbs_up", "thumbs_down"),
    "outcome": ("completed", "not_completed"),
    "correction": ("correction", "ignore"),
    **{kind: (kind, "ignore") for kind in SIGNAL_KINDS},
}


class Meanings:
    """Interprets scores by the setting langfuse_scores, and else by the names that are commonly used."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._own = {fold(name): rule for name, rule in rules.items()}

    def read(self, name: str, value: float | str, *, is_correction: bool = False) -> Meaning | float:
        """Return a score's meaning, or its number if it stays a score. Raise ValueError for an unknown word."""
        rule = self._rule(name, is_correction)
        word = None
        if (number := number_in(value)) is None:
            word = _word(str(value))
            number = _WORDS.get(word)
        if rule == "ignore":
            return "ignore"
        if isinstance(rule, dict):
            if (listed := _look_up(rule, word, number)) is not None:
                return listed
        elif rule == "correction" and isinstance(value, str):
            return "correction" if value.strip() else "ignore"
        elif rule == "vote" and word in _RETRACTIONS:
            return "retract"
        elif rule != "score" and number is not None:
            if number in (1, 0, -1):
                return _YES_AND_NO[rule][number != 1]
            _warn_of_scale(name)
        if number is None:
            raise ValueError(
                f"The value {quote(value)} of {quote(name)} is no number. "
                "Say in the setting langfuse_scores what it means, or to ignore it."
            )
        return number

    def fill(self, row: Span, value: float | str, *, is_correction: bool = False) -> None:
        """Set a row's label and value from its name and the value sent. Raise ValueError for an unknown word."""
        meaning = self.read(row.name, value, is_correction=is_correction)
        row.label, row.value = (meaning, None) if isinstance(meaning, str) else ("", meaning)
        is_yes_or_no = self.is_yes_or_no(row.name)
        row.on_scale = is_yes_or_no and not row.label
        if is_yes_or_no and row.label in ("thumbs_up", "completed") and number_in(value) == 1:
            row.value = 1.0

    def known_word(self, value: str) -> str | None:
        """Return the normalised word if any rule knows it, and else None, since it may be a user's own words."""
        listed = {fold(key) for rule in self._own.values() if isinstance(rule, dict) for key in rule}
        return word if (word := _word(value)) in _WORDS or word in _RETRACTIONS or word in listed else None

    def ignores(self, name: str) -> bool:
        """Return whether the settings say to ignore every score of this name."""
        return self._rule(name, False) == "ignore"

    def is_yes_or_no(self, name: str) -> bool:
        """Return whether 1 under this name is a yes, without a table in the settings that says so."""
        rule = self._rule(name, False)
        return rule is _DOWN_BUTTON or (isinstance(rule, str) and rule in _YES_AND_NO)

    def _rule(self, name: str, is_correction: bool) -> Rule:
        key = fold(name)
        return self._own.get(key, "correction" if is_correction else _USUAL_RULES.get(key, "score"))


def number_in(value: float | str) -> float | None:
    """Return the number that a value is or spells in digits, and None for a word."""
    return value if not isinstance(value, str) else float(value) if _NUMBER.fullmatch(value) else None


def _word(value: str) -> str:
    return _SKIN_TONES.sub("", fold(value))


def _look_up(table: Mapping[str, Meaning | float], word: str | None, number: float | None) -> Meaning | float | None:
    """Return the table's entry for the word, else for the number that it stands for, else for `*`."""
    by_number = None
    for key, meaning in table.items():
        if ends := read_range(key):
            if number is not None and ends[0] <= number <= ends[1]:
                by_number = meaning
        elif fold(key) == word:
            return meaning
        elif word is None and fold(key) in ("true", "false") and _WORDS[fold(key)] == number:
            by_number = meaning  # The SDK sends a boolean as a number.
    return table.get("*") if by_number is None else by_number


@lru_cache(maxsize=100)
def _warn_of_scale(name: str) -> None:
    _log.warning(
        "The score %s has values other than 1, 0 and -1, which stay scores. "
        "To have a scale count as votes, list its values in the setting langfuse_scores.",
        quote(name),
    )
