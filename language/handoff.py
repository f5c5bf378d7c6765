"""Recognises a request to be handed to a person."""

import re

from canaryloop.language.grouping.wording import normalise

_CLAUSE_BREAK = re.compile(r"[,.;:!?。\n]+|\b(?:but|so|or|and)\b")
# Only these may come before the request, which rules out "don't transfer me" and "how many asked to talk to a human".
_LEAD = r"""(?:(?:yes|yeah|no|ok|okay|sure|hi|hello|please|pls|just|now|then|maybe|perhaps|really|still|rather|also
    |i|i'd|i'll|i'm|we|you|me|can|could|would|will|may|might|do|how|is|there|any|a|way|it|possible|to|if|be|being|get|let
    |want|wanna|need|like|prefer|demand|appreciate|have|think|kindly|able|help|go|ahead|with|the|can't|why)\s+){0,12}"""
_STAFF = r"""(?:human(?:\s+being)?|person|agent|representative|rep|operator|supervisor|manager
    |customer\s+(?:service|support|care))"""
_DETERMINER = r"(?:(?:an?|the|your|some|any|one\s+of\s+your|real|live|actual|human|support|customer|service)\s+){0,4}"
_SOMEONE = rf"(?:{_DETERMINER}{_STAFF}s?|some(?:one|body)|any(?:one|body)|support)"
_END = r"(?:\s+(?:please|pls|now|asap|thanks)){0,3}$"
_GOES_ON = rf"(?={_END}|\s+(?:who|that|to|for|about|regarding|else|in|at|on|from|with|would|instead|right|directly)\b)"
_ENGLISH = re.compile(
    rf"""{_LEAD}(?:
        (?:talk|speak|chat)(?:ing)?\s+(?:to|with)\s+{_SOMEONE}{_GOES_ON}
        |(?:transfer(?:red|ring)?|connect(?:ed|ing)?|put|pass|hand|switch|escalate)
            (?:\s+(?:me|us|this))?(?:\s+(?:over|through|off))?\s+(?:to|with)\s+{_SOMEONE}{_GOES_ON}
        |(?:transfer\s+me|transferred|put\s+me\s+through){_END}
        |escalate(?:\s+(?:this|it|my\s+(?:case|issue|request))\b|{_END})
        |(?:{_SOMEONE}(?:\s+else)?)\s+(?:that\s+)?i\s+(?:can|could)\s+(?:talk|speak)\s+(?:to|with)\b
        |(?:(?:give\s+me|contact|reach)\s+)?(?P<bare>{_DETERMINER}{_STAFF})(?:\s+(?:help|support))?{_END}
    )""",
    re.VERBOSE,
)
_ABOUT = re.compile(r"\b(?:about|regarding|because)\b")
_CHINESE = re.compile(
    r"""(?:请问|请|麻烦|你好|帮我|帮忙|给我|我|你们|你|要|想|需要|能不能|可不可以|能否|能|可以|怎么|怎样|如何|才能|快点?|赶紧|马上
        |直接|还是|那|就|有没有|有|为我|不行|算了){0,6}
    (?:转接?到?|转给|接入?|找|叫|换成?|呼叫|联系|切换到?|[和跟与])?(?:一?个|一下|下)?(?:你们的?)?
    (?:(?:人工|真人|活人)(?:客服|服务|坐席)?|(?:在线)?客服(?:人员)?|(?<=[找叫换])(?:经理|主管|领导|人))
    (?:说话?|聊聊?|沟通|对话|来|出来|处理|在吗|在哪里?|一下|谢谢|[吗呢吧啊呀]){0,3}""",
    re.VERBOSE,
)
# Every request that the two patterns know has one of these in it, and few other turns do.
_HINT = re.compile(
    "human|person|agent|rep|operator|supervisor|manager|customer|support|some|any|transfer|through|escalate"
    "|人|客服|经理|主管|领导"
)


def asks_for_human(text: str) -> bool:
    """Return whether a clause of the turn asks to be handed to a person, and does not merely mention one."""
    return beside_request(text) is not None


def beside_request(text: str) -> list[str] | None:
    """Return the turn's clauses without its request for a person, or None if it makes no such request."""
    text = normalise(text)
    if not _HINT.search(text):
        return None
    clauses = [clause for part in _CLAUSE_BREAK.split(text) if (clause := " ".join(part.split()))]
    rests = [_rest_of(clause, clauses) for clause in clauses]
    if all(rest is None for rest in rests):
        return None
    return [clause if rest is None else rest for clause, rest in zip(clauses, rests, strict=True)]


def _rest_of(clause: str, clauses: list[str]) -> str | None:
    found = _ENGLISH.match(clause)
    # A bare title in a longer turn is mostly an entry of a list: "sales by region, agent and manager".
    if found and (not found["bare"] or len(clauses) == 1 or re.search(r"human|real|live|want|need", clause)):
        about = _ABOUT.search(clause, found.end())
        return clause[about.end() :] if about else ""
    parts = clause.split()
    others = [
        part
        for part in parts
        if not _CHINESE.fullmatch(part) or (part in ("客服", "人工") and any(each != part for each in clauses))
    ]
    return " ".join(others) if len(others) < len(parts) else None
