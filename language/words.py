"""Word lists for reading questions. Entries are parted by spaces; `_` joins an English phrase.

Entries joined by `/` mean the same, and the first stands for the rest.
"""

# Carries no topic, wherever it stands.
FILLER = """
a an the is are was were be been being am do does did doing done have has had having will would
can could shall should might must i me my mine we us our you your he him his she her it its
they them their this that these those there here of in on at to for from by with as into about
and or but if so than then what which how please kindly just really actually some any all ever
very tell show give list find get see know want need like let display return provide help
way ways possible able someone anyone something thing things one ones exactly again now much
check think take become anybody somebody person people still also even yet
through while often such got getting going goes good_morning good_afternoon good_evening
may_i may_we may_be may_have i_may we_may you_may it_may that_may this_may what_may which_may
hi hello hey thanks thank sorry ok okay well oh um
i_asked i_said i_meant i_mean i_am_asking i_was_asking i_repeat i_already_asked i_just_asked
no_i_asked no_i_said no_i_meant no_i_mean no_i_want no_i_need
my_question let_me_rephrase let_me_ask try_again once_more one_more_time in_other_words
not_what_i you_did_not_answer
的 地 得 了 吗 呢 吧 啊 呀 哦 嘛 啦 哈 么 呗 嗯 是 有 在 我 你 您 他 她 它 们 这 那 个 些 请 和 与 跟 及
就 都 也 还 又 才 给 把 被 让 要 想 能 会 可 里 啥 哪 咋 求 亲 很 一 着 过 该 为
什么 怎么 怎样 怎么样 怎么办 如何 多少 可以 能够 能否 是否 是不是 有没有 能不能 可不可以 会不会 要不要
请问 问一下 问下 想问 一下 一些 一点 一个 帮我 帮忙 麻烦 告诉 知道 查询 查一下 查下 查看 看看 看一下 看下 帮我查
列出 给出 显示 找出 你好 您好 谢谢 好的 到底 究竟 应该 需要 现在 已经 还是 或者 大家 大神 一直 一般 方法 办法
里面 这里 那里 这样 那么 这么 时候 的话 如果 因为 所以 但是 可是 而且 然后 就是 老是 总是 具体 比较 一定 目前 进行 操作
这家 那家 这款 这本 这种 自己 到 中 来 去 找 看 查 弄 办 呐 喔 噢 哇
各位 哪几个 高手 高人 告知 指教 解答 咨询 急 本人 为了 关于 对于 之 于 以 而 或 但 却 所
早上好 上午好 下午好 晚上好 叫 出来 一共 总共 大约 大概 方式 地方 东西 情况 相关 有关 有点 好像 觉得 感觉 经常 始终
不对 不好意思 我问的是 我是问 我问 我说的是 我是说 我的意思是 我的问题是 我想问 不是这个 再问一遍 再问一次
再说一遍 再说一次 再查一次 再查一遍 重新查 重新回答 答非所问 十分 万一
"""

# Agreement, courtesy and complaint: a clause with nothing else in it asks nothing.
CHATTER = """
yes yeah yep yup sure no nope not right correct incorrect wrong fine good great perfect cool nice
alright proceed continue go ahead go_on keep going next more confirm agree sounds works looks
understood understand got appreciate lot bye goodbye still answer answered question asked ask
wanted meant said useless helpful listen read come try retry carry done y n k
好 对 行 不 没 错 继续 确认 确定 同意 明白 收到 感谢 多谢 再见 没问题 回答 答案 问题 问 说 答 懂 听 理解 意思
搞 弄 重新 再 来 试 样 接 下去 下一步 非常 太 棒 辛苦 执行 结果
"""

# A message that opens so and has no question mark is a reply to the agent.
REPLY_OPENERS = """
yes yeah yep yup sure thanks thank great_, great_! perfect_, perfect_! sounds_good
that_is_correct that_is_right
i_confirm go_ahead please_go_ahead proceed please_proceed 是的 对的 没错 谢谢
"""

# A question that opens so builds on the last answer.
FOLLOW_ON_OPENERS = """
also and now then what_about how_about of_those of_these of_them among which_of_those
which_of_these which_of_them how_many_of only just instead next
那 那么 其中 另外 还有 同时 再 顺便 只 它们 他们 这些
"""

# Single words, or two Han characters, that hint at how a question stands to the one before.
CUES = {
    "points_back": """
        these those them their
        这些 那些 他们 它们 其中 他的 它的 她的 这家 那家 它家 他家 这种 这款 这本 这部
    """,
    "points": "this 这个 该 他 她 它",
    "adds": "also other else another too instead alternative well 其他 其它 别的 还有 同时 以及 另外 除了 包括",
    "lists": "list show display 哪些 列出 给出 展示",
}

SYNONYMS = """
why/reason/how_come/为什么/为何/为啥/为嘛/怎么回事/什么原因
when/what_time/什么时候/何时/啥时候/什么时间/几点/多久/多长时间
where/哪里/哪儿/在哪/什么地方 who/whom/谁
buy/purchase/bought movie/film make/made/earn/create begin/start/beginner learn/study use/uses/used/using
improve/enhance delete/remove change/modify/update cheap/inexpensive photo/picture/image/pic
phone/mobile/smartphone/cellphone revenue/turnover/营收/营业额 customer/client employee/staff
difference/differ/different/compare price/cost mean/meaning effect/affect/impact problem/issue
website/site easy/easier/easiest/simple fast/faster/fastest/quick lose/loss/lost win/won job/career
stop/quit cause/lead advantage/pro/benefit disadvantage/con/drawback company/firm online/internet
opinion/view/thought travel/visit/trip fix/solve/repair choose/select/pick important/significant
child/children/kid app/application prepare/preparation exam/examination big/large ban/bans/banned
改/改变/修改/更改/更换/换/变更 登录/登陆 账/帐 买/购买 图/图片/照片 钱/金额 品牌/牌子 用/使用 歌/歌曲
借/贷/借款/贷款/借钱 还款/还钱/还清/偿还 取消/撤销/注销/解除/关闭 价格/价钱 销量/销售量 客户/顾客 名字/名称
区/地区/区域 开/开通/开放/打开 提现/提取/取现 利息/利率 电话/来电/打电话/致电 算/计算 绑/绑定 审核/审批 推迟/延期/延迟
卡/银行卡 号/号码 快/快速 做/制作 扣/扣款/扣钱 额/额度/限额 收/收到/接到/接 试/试试 刚/刚才/刚刚 推荐/介绍
满足/符合 适合/合适/适当 获得/获取/得到/领取/领 举办/举行/召开 赚/挣 播放/上映/播出 删/删除/删掉 提交/递交
意思/含义/意义 验证/核实/认证 恢复/还原 便宜/实惠 区别/差别/差异/不同 漂亮/好看 软件/应用
"""

# Ordinary words that begin like a number or a place.
NOT_FACTS = "一起 一样 一致 统一 唯一 零售 零钱 百度 百分比 二维码 二手 三星"

NEGATIONS = """
not no never without none except excluding exclude cannot
不 没 未 无 非 无法 没有 不能 不了 除了 失败 不成功 不上 不到
"""

# What is computed. Both questions must ask for the same ones.
OPERATIONS = """
count/how_many/number_of/多少个/几个/数量/个数/总数/多少种/多少名/多少位/多少家
average/avg/平均/均值 median/中位数
sort/sorted/order_by/ordered_by/order_them/rank/ranked/排序/排列/排名
each/per/每个/各个/各/分别
percentage/percent/proportion/ratio/占比/比例
yoy/year_over_year/year_on_year/同比 mom/month_over_month/month_on_month/环比
"""

# Choices that pick out records. Both questions must make the same ones, or none.
RANKINGS = {
    "size": """
        most/highest/largest/biggest/greatest/maximum/max/longest/最多/最高/最大/最长/最贵
        least/lowest/smallest/fewest/minimum/min/shortest/cheapest/最少/最低/最小/最短/最便宜
    """,
    "age": "oldest/earliest/最早/最老 youngest/newest/latest/最晚/最新/最年轻",
    "bound": """
        above/more_than/greater_than/higher_than/at_least/超过/大于/高于/多于/以上/至少
        below/less_than/fewer_than/lower_than/at_most/小于/低于/少于/以下/至多
    """,
    "order": "ascending/升序/从低到高/从小到大 descending/降序/从高到低/从大到小",
}

# Opposites and units. One question may leave a choice open, but the two must not choose differently.
CHOICES = {
    "quality": "best/good/better/好/最好/最佳 worst/bad/worse/最差",
    "end": "top bottom",
    "height": "up/上 down/下",
    "entry": "log_in/sign_in/check_in log_out/sign_out/check_out",
    "side": "over under",
    "sequence": "before/之前/以前 after/之后/以后",
    "trend": "increase/rise/grow/growth/增加/增长/上升/提高 decrease/drop/fall/decline/reduce/减少/下降/降低",
    "switch": "enable/turn_on/activate/开启 disable/turn_off/deactivate/关掉",
    "sex": "male/men/男 female/women/女",
    "tense": "first last/past/previous/过去/最近 next/coming/未来",
    "unit": """
        day/days/daily/天/每日 week/weeks/weekly/周/星期 month/months/monthly/月 quarter/quarters/quarterly/季度
        year/years/yearly/annual/年 hour/hours/hourly/小时 minute/minutes/分钟
    """,
}

MONTHS = """
january/jan february/feb march/mar april/apr may
june/jun july/jul august/aug september/sep/sept october/oct november/nov december/dec
"""

PERIODS = """
today/今天/今日/本日 yesterday/昨天/昨日 tomorrow/明天/明日 day_before_yesterday/前天
day_after_tomorrow/后天 大前天 大后天 tonight/今晚 last_night/昨晚 明晚
this_year/今年 last_year/去年 next_year/明年 week_before_last month_before_last
year_before_last/前年 后年 year_to_date/ytd month_to_date/mtd
q1/first_quarter/1st_quarter q2/second_quarter/2nd_quarter q3/third_quarter/3rd_quarter q4/fourth_quarter/4th_quarter
h1/first_half/上半年 h2/second_half/下半年 上旬 中旬 下旬 月初 月底/月末 年初 年底/年末
weekend/weekends/周末 weekday/weekdays/工作日
morning/上午/早上 noon/中午 afternoon/下午 evening/晚上
spring/春季/春天 summer/夏季/夏天 autumn/秋季/秋天 winter/冬季/冬天
christmas/圣诞 easter thanksgiving black_friday 春节 国庆 中秋 元旦 端午 清明
"""

WEEKDAYS = """
monday/周一/星期一/礼拜一 tuesday/周二/星期二/礼拜二 wednesday/周三/星期三/礼拜三
thursday/周四/星期四/礼拜四 friday/周五/星期五/礼拜五 saturday/周六/星期六/礼拜六
sunday/周日/周天/星期日/星期天/礼拜天
"""

# Every step goes with every unit of its language: "last month", 上个月.
STEPS = {
    "this": "this current 本 这 这个 这一 这一个 当",
    "last": "last previous prior 上 上个 上一 上一个 前一 前一个",
    "next": "next coming following 下 下个 下一 下一个 后一",
    "second_last": "上上 上上个",
    "second_next": "下下 下下个",
}
STEPPED_UNITS = {
    "day": "day 天",
    "week": "week 周 星期 礼拜",
    "month": "month 月",
    "quarter": "quarter 季 季度",
    "year": "year 年 年度",
    "fiscal_year": "fiscal_year 财年",
    "term": "semester season 学期 赛季 期",
}

# In order of value, from zero. "one" and "first" are mostly not numbers, so they are left out.
NUMBERS = """
zero - two/second/twice three/third four/fourth five/fifth six/sixth seven/seventh eight/eighth
nine/ninth ten/tenth eleven/eleventh twelve/twelfth/dozen thirteen/thirteenth fourteen/fourteenth
fifteen/fifteenth sixteen/sixteenth seventeen/seventeenth eighteen/eighteenth nineteen/nineteenth
"""
TENS = "twenty/twentieth thirty/thirtieth forty fifty sixty seventy eighty ninety"
