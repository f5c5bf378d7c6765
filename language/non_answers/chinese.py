"""How non-answers are worded in Chinese. Each table maps an example to its pattern for `scan.wording`."""

from canaryloop.language.scan import END, IN_CLAUSE, IN_SENTENCE, PAUSE

_STOP = f"[哦呢啊了]?( ?[{END}{PAUSE}?？*])"

_SORRY = "((很|非常|十分|实在|真的?)?(抱歉|遗憾|对不起|不好意思)[哦啊呀呢哈]?)"
# Words that may stand between the start of a clause and a decline.
LEAD = f"({_SORRY}|但是?|所以|因此|亲)"
_STILL = "(目前|暂时?|现在|当前|还|也|并|尚|实在|确实|真的|恐怕|可能|仍然?|这边|这里)*"
_I = f"((恕?我们?|这边|小[助编]手?|本助手){_STILL})"
_TOPIC = "(([这该此那]个?|这类|这种|这方面的?|[你您]的)(问题|请求|话题|内容|信息|需求))"
_SOURCE = f"({IN_CLAUSE}*(库|文档|资料|系统|内容|上下文|信息|记录)[中里内])"
_FOR_YOU = "([为帮给向替][你您]|直接|继续|准确)*"
_CANNOT = "(无法|不能够?|没有?办?法|不方便|未能|没能|无权)"
_HELP = "(回答|解答|答复|提供|帮|协助|满足|处理|讨论|透露|理解|给出|查询|查到|找到|告知|告诉|评论)"
_SEARCH = "(找|查|查询|查找|搜|搜索|检索|匹配)"
_FACTS = "(信息|数据|记录|结果|内容|资料|答案)"

_DECLINES = {
    "我不能这样做": f"{_TOPIC}?{_I}({_CANNOT}|不会{_FOR_YOU}{_HELP}|不被允许|拒绝|没有{IN_CLAUSE}*(权限|能力))",
    "暂时无法回答": f"{_TOPIC}?{_STILL}恕?{_CANNOT}{_FOR_YOU}{_HELP}",
    "我帮不了您": f"""{_TOPIC}?{_I}?{_STILL}
        ((回答|解答|答|帮|处理)不(了|上)|不便(透露|回答|提供)|无能为力|无可奉告|爱莫能助|恕难)""",
    "抱歉，暂不支持": f"{_SORRY},?{IN_CLAUSE}*({_CANNOT}|不支持)",
    "这超出了我的能力": f"({_TOPIC}|这)?已?经?(超出|不在|不属于)了?(我|本){IN_CLAUSE}*(范围|能力)",
    "我只能回答订单问题": "我只能(回答|解答)|让?我们换个话题",
}

_DOES_NOT_KNOW = {
    "我不知道": f"""({_TOPIC}|这个)?{_I}
        (不太?(知道|清楚|了解|明白|理解|懂)|没有?太?(听懂|理解|明白|学会|学习)|(不会|不太?确定){_STOP})""",
    "不太清楚": f"(这个)?{_STILL}(不太?(知道|清楚){_STOP}|没有?太?(听懂|理解|明白)[你您])",
}

_FINDS_NOTHING = {
    "没有找到": f"{_SOURCE}?{_I}?{_STILL}((没有?|未|没能|未能){_FOR_YOU}{_SEARCH}到|{_SEARCH}不到|查无)",
    "暂无相关数据": f"""{_SOURCE}?{_I}?{_STILL}(没有|无|未包含|不包含)(任何|足够的?|这方面的?)?
        ((相关|匹配|对应|可用){IN_CLAUSE}*)?{_FACTS}(可|显示|{_STOP})""",
    "文档中未提及": f"{_SOURCE}?{_I}?{_STILL}((未|没有)提[及到]|没有(符合|满足){IN_CLAUSE}*(条件|要求|{_FACTS}))",
    "抱歉，这个订单查不到": f"{_SORRY},?{IN_CLAUSE}*((没有?|未){_SEARCH}到|{_SEARCH}不到|没有相关|暂无|没有{_STOP})",
    "查询结果为空": f"(查询|搜索)(结果为空|失败{_STOP})",
}

_BROKE_DOWN = {"系统繁忙": f"(系统|服务器?)(繁忙|异常|出错|开小差|暂时?不可用){_STOP}|请稍后[再重]试"}

# These count at the start of a clause.
DECLINES = _DECLINES | _DOES_NOT_KNOW | _FINDS_NOTHING | _BROKE_DOWN

# All that an answer with nothing in it may hold.
NOTHING = "无|空|暂无|很?抱歉|对不起"

# Before a decline, these show that the agent has given a result, or states a condition.
ANSWERED = rf"""以下是|如下|已经?(成功|为[你您][^查搜检])|[是为共]\s*\d({IN_SENTENCE}|\.\d)*。\s*[^{END}]
    |(如果|若|假如){IN_SENTENCE}*$"""

# In the sentence of a decline, these make it none, a mere caveat, or an outright refusal.
FIGURE_OF_SPEECH = "(不能|无法)(保证|不|忽视|否认)|不到的话|的话[，可请你您就]"
CAVEAT = "实时|确切|最新|确定|个人(观点|意见|看法)"
REFUSAL = f"{_HELP}|拒绝"

# After a decline, these lead into an answer.
BUT = "但是?|不过|然而"
GIVES = "以下是|如下|一般来说|通常|[给为][你您](推荐|找到|查到)|推荐[你您](去|选|试)|找到了?一[个家]"
# After a decline, a clause that opens so is no answer: another decline, an apology, an offer or a referral.
DEFLECTS = f"""请|如果|如有|若|我?建议|{_SORRY}|还有(什么|其他)|是否需要|我们?(可以|很乐意|会尽力|能帮|无法|不能)
    |[你您]还?可以(联系|咨询|尝试|试|拨打|打电话|换|稍后|提供|查|问|重新|告诉|通过)"""
