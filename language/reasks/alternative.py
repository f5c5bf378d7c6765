"""Recognises a request for one more of something, such as "find me another" or 换一个.

A user who says so twice wants two things, and has not had to repeat a question. The request must open a clause, which
keeps out questions that merely have the word: "How do I get another card?" and 怎么换一个手机号.
"""

from canaryloop.language.scan import END, START, wording

_BREAK = rf"[{START}\n,.;:!?，。；：！？、]\s*"
_STOP = rf"\s*[{END}\n,.;!?，。；！？~～]"

_LEAD = """((please|pls|ok|okay|no|now|and|then|just|maybe|so|let's|(can|could|would|will) (you|u|we)|try to
    |i('d| would) like you to) )*"""
_OFFER = """(find|show|give|get|tell|suggest|recommend|try|pick|play|list|name|offer|generate|write|make|draw|do|load
    |see|(look|search|check) for)( (me|us))?"""
_OTHER = r"""((yet )?another|a different|(some |any |a few |a couple of |a couple |\d+ |one |two |three |five |ten )
    (more|others?|different)|(something|anything|somewhere) (else|different)
    |(some |an |any )?alternatives?|others|a new one)\b"""
_MORE = r"more( (please|pls|like|of|about|\w+s)\b|" + _STOP + ")"
_ENGLISH = rf"""{_LEAD}(
    {_OFFER} ({_OTHER}|{_MORE}|(other|different) \w+s\b|the next\s*(one|page|few|\d+)?{_STOP})
    |((is|are) there|(do|have) you (have|got|know)|got|(how|what) about) ({_OTHER}|{_MORE})
    |(i (want|need)|i('d| would) like|(can|could|may) i (have|get|see)) (to (see|hear|try) {_OTHER}
        |(another|a different)( (one|option|suggestion|example))?( please)?{_STOP}|something (else|different)\b)
    |(({_OTHER}|more|other|different)( \w+){{0,2}}|next( (one|page|song|joke|result|option)s?)?)( please)?{_STOP}
    |any (other|more)\b|(what|who|where) else\b
)"""

_LEAD_ZH = "(请|麻烦|那|那就|就|你|您|帮我|给我|能不能|可不可以|能|可以|好的?|嗯|我想|我要)*"
_SOME = "([一两几三]?[个首条家款本部张篇批组种道段则位些]|一?点儿?)"
_ELSE = "(别的|其[他它]|另外|更多|不一样的|不同的)"
_OFFER_ZH = "(来|找|推荐|介绍|给|讲|说|写|看看?|举|放|生成|画|显示|列)"
_CHINESE = rf"""{_LEAD_ZH}(
    再?(换{_SOME}|换{_ELSE})(\p{{Han}}{{0,6}}){_STOP}|换一换
    |(再|另外?|多)(帮我|给我)?多?{_OFFER_ZH}(给?我)?({_SOME}|{_ELSE})|{_OFFER_ZH}{_SOME}?{_ELSE}
    |还?(有|有没有){_ELSE}|还有(吗|么|呢|没有?){_STOP}|(下一[个首条页批]|更多)[吧呢]?{_STOP}
)"""
_ALTERNATIVE = f"{_BREAK}({_ENGLISH}|{_CHINESE})"
# What looks like such a request, but is a task or a question that a user may well have to repeat.
_TASK = "换.*(号|密码|地址|卡|邮箱|怎么|如何)"


def asks_for_another(text: str) -> bool:
    """Return whether a clause of the text asks for another one, a different one or more."""
    marked = f"{START}{text}{END}".encode(errors="replace")
    return bool(wording(_ALTERNATIVE).search(marked)) and not wording(_TASK).search(marked)
