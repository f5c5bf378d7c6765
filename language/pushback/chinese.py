"""How pushback is worded in Chinese. Each table maps an example to its pattern for `scan.wording`."""

from canaryloop.language.scan import EMOJI, END, IN_CLAUSE, PAUSE, START

_YOU = "([你您妳]们?)"
# The end of a statement. People often type a space, or run on into their next clause, where a comma would stand.
# A lone question mark is no end, since 不对？ asks, but 不对吧？ does not.
_STOP = f"""[了啦啊呀吧哦哈嘛呢诶欸耶喔哇的]*([{END}{PAUSE}{EMOJI})]| |[吧?？][?？!！]
    |我(问|说|要|想|是|的意思)|{_YOU}[再这说看算没]|应该|重新|再[查算看想试]|请|这?不是|不对|错了)"""
_STOP_OR_TAUNT = f"([吗么]|{_STOP})"

# Words that may stand between the start of a clause and a complaint. 哦 is none: 哦不对 corrects the user's own words.
LEAD = r"""((不是的?|不+)[\s，,]|不不|可是|但是?|还是|那|唉|哎|呃|额|嗯|喂|晕|靠|拜托|大哥|亲|抱歉|不好意思
    |我?(觉得|感觉|认为)|我说)"""
_VERY = """(还是|仍然|依然|又|也|都|全都?|完全|根本就?|压根|明显|显然|肯定|好像|似乎|应该|可能|真的?|真是|就|并|简直
    |一点[也都]|有点)*"""

_OUTPUT = "(回答|答案|回复|答复|结果|数据|数字|计算|理解|解释|翻译|代码|结论|统计|分析|说法|查询|口径|sql ?)"
_SAID = "(说|讲|答|回答|算|查|写|给|理解|翻译|解释|统计|推荐|提供)"
_THE_ANSWER = f"""(({_YOU}|刚才|刚刚|上面|这个?|那个?|这些)*({_SAID}(出来)?[的得]{_OUTPUT}?|的?{_OUTPUT})
    |{_YOU}(刚才|刚刚)?{_SAID}我?的{IN_CLAUSE}*|{_YOU}这个?|这个数)"""
_THAT = "(这个?|这样|那个?|这些)"
_BAD = """(不太?(对劲?|正确|准确?)|不靠谱|是?错(了|的|误)|有错误?|有误|不相关|[都全]?是废话
    |没有?(什么|啥|任何)?(用|帮助)|毫无(用处|帮助|意义))"""

_WRONG = {
    "这个答案不对": f"{_THE_ANSWER}{_VERY}({_BAD}|有问题|对不上|[太很真](差|烂|离谱)|不满意){_STOP}",
    "你算错了": f"{_YOU}{_VERY}(是不是)?({_SAID}|搞|弄|看|记)?(错|反|混)了",
    "又答错了": f"{_VERY}((答|回答|算|查)错了{_STOP}|(搞|弄|理解)错了吧)",
    "胡说八道": f"{_YOU}?{_VERY}(别|不要|在|净)?(胡说|胡扯|瞎说|乱说|瞎编|乱编|胡编|瞎扯)(八道|乱造|什么|啥)?{_STOP}",
    "大错特错": "一派胡言|大错特错|错得离谱|什么乱七八糟",
    "一点用都没有": f"(一点儿?(用|帮助)[也都]没有?|{_VERY}(没有?帮到我|帮不上忙)){_STOP}|(说了)?等于[没白]说",
}

_MISSED_THE_POINT = {
    "这不是我问的": f"({_THAT}|{_THE_ANSWER})?{_VERY}不是我(想|所|需)?要?(问|要|说|找|查)的",
    "答非所问": f"""({_YOU}|这|{_THE_ANSWER})*{_VERY}[是在]?
        (答非所问|文不对题|[驴牛][头唇]不对马嘴|鸡同鸭讲|[跑离偏]题了|答偏了)""",
    "我不是这个意思": f"我?{_VERY}不是(这个?|那个?)意思",
    "我问的不是这个": f"我想?(问|说|要)的{_VERY}不是|不是在?问(这个|你)",
    "我没问这个": f"我{_VERY}(不是在?|没有?在?)问[^题{START}]|谁问你|我没有?让你",
    # A bare 我问的是 only puts the question again, as "I asked for" does, and is left to the rule for re-asks.
    "我问的是运费，不是价格": f"我(刚才|刚刚)?(问|说)的是{IN_CLAUSE}*(,| )?而?不是|我(明明(问|说)的是|(问|说)的明明是)",
    "不是，我问的是运费": r"不是?[\s，,]*我((问|说)的是|是在?问)",
    "你没听懂": f"{_YOU}{_VERY}(是不是)?(没有?|不)(听懂|看懂|看清|理解|明白|懂)(我|问题|{_STOP})",
    "你听不懂吗": f"{_YOU}{_VERY}(是不是)?[听看]不懂(我|问题|中文|吗|{_STOP})|{_YOU}?{_VERY}(是不是)?听不懂人话",
    "你误解了": f"{_YOU}{_VERY}(是不是)?(误[解会](了|我)|理解有误)|{_YOU}到底(懂不懂|会不会){_STOP}",
    "你没回答我": f"{_YOU}?{_VERY}还?((没有?|不)(正面)?(回答|解答)(我|问题|到)|没有?[说答]到(点|重点))",
    "没解决我的问题": f"{_YOU}?{_VERY}没有?(理解|明白|听懂|懂|解决)(我的(意思|问题)|问题{_STOP})",
    "看清楚问题": f"请?(看清楚?我?的?问题|(正面)?回答我的?问题{_STOP})",
    "你在说什么": f"{_YOU}(到底)?在说(什么|啥)|({_YOU}|这)*(说|答|回答)的都?是?(什么东西|啥){_STOP}",
    "这跟我问的没关系": f"(这|{_THE_ANSWER})?[跟和与]我(问的|的问题){IN_CLAUSE}*(关系|无关|不是一回事)",
    "都说了三遍了": f"我?都?已?经?(说|问)了(好?[几多]|多少|[两三]|很多)[遍次]{_STOP}",
}

_CURSES = {
    "妈的": f"(他?妈的|尼玛|艹|去你妈|滚开?|傻[逼b]|废物|有病|神经病|人工智障){_STOP}",
    "什么鬼": f"(废话|垃圾|扯淡|放屁|什么鬼|什么玩意儿?|搞笑|过分|骗人|骗子|黑店|不负责任){_STOP}",
    "好失望": f"(醉了|无语|气死|烦死|我?(真的)?(很|好|非常)(失望|生气|气愤)){_STOP}",
}

# These count at the start of any clause.
IN_ANY_CLAUSE = _WRONG | _MISSED_THE_POINT | _CURSES

# Later in a message these are mostly about something that it has named, so they count only at its start.
AT_THE_START = {
    "不对": f"{_THAT}?{_VERY}({_BAD}|错+){_STOP}",
    "还是不行": f"(还是|仍然|依然)(不行|报错|一样的错误?){_STOP}",
    "不是这样的": f"不是这[样个]{_STOP}",
}

# Anger counts wherever it stands. Most of its words have a harmless use too, which the patterns must keep out:
# 通过分析, 喝醉了, 搞笑电影, 怎么投诉, 他妈妈.
ANYWHERE = {
    "太过分了": f"(太|真的?是?|好|很|有点)过分{_STOP_OR_TAUNT}|过分[了啦]",
    "太让我失望了": f"""太(让[我人])?失望[了啦]|真心?失望|让我失望了
        |(让我|对{_YOU}{IN_CLAUSE}*)(很|好|太|非常|这么|多么的?)失望""",
    "真是无语": f"(真的?是?|也是|[我这]是)醉了|(真的?是?|太|很|我)无语{_STOP}",
    "气死我了": "气死我了|太(气人|坑|不负责任?)[了啦]",
    "你在骗我": f"""({_YOU}(这|也|是不是|是|在|很|真|太|有点|跟我|就)*|[这都]是)
        (搞笑|骗人|骗我|坑人|糊弄|敷衍|忽悠)(我|人)?{_STOP_OR_TAUNT}|欺骗消费者""",
    "太搞笑了": f"(太|真是|真的|不觉得很?)搞笑([吗么]|[了啊]{_STOP})|不是搞笑[吗么了]",
    "我要投诉你们": f"(投诉{_YOU}|我就?[要会]投诉){_STOP}",
    "你他妈的": f"[你我真]他妈[^妈{START}]",
    "你是不是傻": f"""{_YOU}(怎么)?(是不是|是个?|很|好|真是?|太|这么)*
        (笨|傻|蠢|瞎子?|有病|智障|弱智|废物|没用){_STOP_OR_TAUNT}""",
    "什么态度": f"(什么|这种?|这样的)态度{_STOP}",
    "垃圾客服": "(垃圾|智障|什么破)(客服|机器人|回答|答案|助手|ai)|什么(破|垃圾)(玩意|东西)",
}

# What follows these words is someone else's.
REPORTS = "提示|显示|[他她]说"
# The user corrects their own words, or asks what to do should something be wrong.
OWN_MISTAKE = r"我(刚才|刚刚|自己)?[说打写发记搞弄输看填]错了|(不对|错了)[\s,，]*(的话|怎么办)"
