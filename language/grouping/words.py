"""Word lists for grouping, in the notation of `words`.

They are stricter than the lists for re-asks. Those compare two turns of one user, while these merge the questions of
strangers: a word is dropped, or joined to another, only if that cannot change what is asked about.
"""

FILLER = """
an the is are was were be been being am do does have has had would can could should shall
me my we our you there of in on at for about some any please pls plz kindly just really actually exactly ever very
currently various overall possibly basically anyone anybody hi hello hey thanks
thank_you thx um asap again able_to get which_are that_are that_is
i_asked i_asked_for i_said i_meant i_mean i_am_asking i_was_asking i_repeat i_already_asked
的 了 吗 呢 吧 啊 呀 哦 嘛 啦 呗 么 喔 噢 呐 嗯 是 我 你 您 我们
你好 您好 谢谢 一下 一些 到底 究竟 应该 需要 现在 目前 已经 一直 一般 才能 才可以 可以 能够 具体 大家 各位
大神 里面 老是 总是 还是 这么 那么 进行 有关 关于 相关 的话 真的 请教 跪求 急求 求助 一共 总共 不好意思 都有 都是
请问你 亲们 朋友们 高手 中的 里的 里面的 真正 自己 自己的 经常 突然 竟然 居然 大概 急用 各种 才会 就是 来着
我问的是 我是问 我说的是 我是说 我的意思是 再问一遍 再问一次 再说一遍
"""

# Filler that also stands in names (王有才), so it is kept after a surname or before 的.
WEAK_FILLER = "有 在 都 能 会 要 想 请 求 还 就 才 该 可 很 些 个 里 把 得 着 又 也"
SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭"
    "曾肖田董袁潘蒋蔡余杜叶苏魏吕丁沈姚卢姜崔谭陆范汪廖小老阿"
)

# Dropped like filler, but they show that the turn is a whole question or request.
ASKING = """
what which what_are_some tell_me tell_us show show_me show_us give_me give_us list find look_up display
want want_to wanna need need_to would_like would_like_to want_to_know need_to_know would_like_to_know want_to_see
would_like_to_see help_me help_me_to let_me_know do_you_know can_you could_you would_you can_i could_i may_i
is_it_possible_to is_there are_there i_was_wondering do_you_think please_explain explain
can_someone can_anyone what_kind_of how_much_is how_much_was how_much_are how_much_were
什么 啥 神马 什麽 甚么 啥子 哪个 哪些 哪种 哪款 哪一个 有没有 是不是 是否 能否 能不能 可不可以 会不会 要不要
是多少 为多少 叫什么
请问 请问下 问一下 问下 想问 想问下 想知道 帮我 帮忙 给我 麻烦 告诉我
谁知道 有谁知道 谁有 谁能 谁能告诉我 查询 查一下 查下 查看 看看
看一下 看下 帮我查 帮我查下 帮我看 列出 给出 找出 我想 我要 知道 哪位知道 求推荐 哪几个 哪只 哪部 哪首 哪家
"""
ASKING_HOW = """
how how_to how_can_one how_does_one how_do_i_go_about best_way_to best_ways_to way_to ways_to good_ways_to steps_to
怎么 怎样 怎么样 如何 咋 咋样 怎麼 怎么办 咋办 怎么弄 怎么才能 有什么办法 有什么方法 什么方法
什么办法 的方法 的办法 怎么解决 如何解决 怎么处理 怎么操作 如何操作 有什么好办法 有什么好方法
"""

# Words that begin or end like filler, or only look inflected.
WHOLE_WORDS = """
美的 完美 唯美 目的 的士 了解 饿了么 酒吧 网吧 贴吧 花呗 借呗 申请
邀请 请假 请求 要求 需求 会员 会议 会计 机会 社会 开会 有效 有赞
所有 在线 现有 功能 能力 性能 智能 主要 重要 首都 个人 公里 里程
阿里 人才 应用 还原 可乐 其他 吉他 比较 比赛 比特币 比亚迪 到期 到账
用户 费用 信用 好友 好像 合作 作文 改革 预算 结算 算法 动画 漫画 小吃 阅读 读者 地图 图标 图书 得分 心得
booking rating listing billing shipping building meeting banking accounting marketing training parking setting saving
ranking housing news goods windows teams sales status series james during string thing nothing something
williams roberts adams edwards richards stevens peters daniels michaels matthews andrews phillips owens evans
"""

# A first or last clause of these and filler is agreement, courtesy or complaint.
CHATTER = """
yes yeah yep yup sure ok okay no nope not right correct incorrect wrong fine good great perfect cool nice alright well
oh sorry proceed continue go ahead confirm confirmed agree sounds works looks understood understand got see appreciate
thank so much lot bye goodbye still answer question asked wanted meant said useless helpful listen try retry come done
that this it all everything else nothing anything now help assistance your good_morning good_afternoon good_evening
never mind makes sense and then too will more worries problem wonderful awesome excellent i a
好 对 行 不 没 错 继续 确认 确定 同意 明白 收到 感谢 多谢 再见 拜拜
问题 回答 答案 懂 知道 重新 再 来 试 非常 太 棒 辛苦 亲 急
这 这个 那 这样 算 搞 答非所问 不用 其他 没事 哈 在线等
"""

# A word of one of these classes may stand anywhere, if the question has no other of its class.
MOVABLE = {
    "question": """
        why/how_come/为什么/为何/为啥/为什麽/為什麼/怎么回事/什么原因/咋回事/啥原因
        when/what_time/什么时候/何时/啥时候/啥时/什么时间/几时
        how_long/多久/多长时间/多少时间 where/哪里/哪儿/在哪/在哪里/在哪儿/什么地方/去哪里 who/whom/谁
    """,
    "operation": """
        count/how_many/number_of/count_of/多少/多少个/几个/数量/个数
        average/avg/平均/均值 median/中位数 total/sum/总和/合计
        highest/maximum/max/最高 lowest/minimum/min/最低 largest/biggest/最大 smallest/最小 最多 最少
        percentage/proportion/占比/比例 yoy/year_over_year/同比 month_over_month/环比
    """,
    "action": """
        change/modify/修改/更改/更换/改/换/变更 cancel/取消/撤销 delete/remove/删除/删/删掉 reset/重置 download/下载
        install/安装 improve/enhance/提高/提升 learn/学习 use/使用/用
        calculate/compute/计算/算 开通 关闭/关掉 绑定/绑 申请
        login/log_in/sign_in/登录/登陆 设置 注册 制作/做 下单 写 读/念 画 吃 治疗/治
        去除/去掉/祛除 恢复 翻译 获得/获取/得到 推荐 退出 找回 点亮 办理/办 领取/领
        打开 解除 解绑 激活 升级 更新 解锁 清理/清除 添加 保存 备份 导出 导入 上传 打印
        充值 挣/赚 buy/purchase/购买/买 update upgrade activate unlock export upload
        print renew track
    """,
    "measure": """
        price/价格/价钱/多少钱/售价 revenue/营收/营业额 sales/销售额/销售金额
        销量/销售量 profit/利润 balance/余额 利息 利率 额度
        手续费 weather/天气
    """,
    "attribute": """
        status/状态 name/名字/名称 meaning/意思/含义 品牌/牌子 difference/区别/差别/差异
        图片/图 作用 办法/方法 类似/像 全集 完整版 高清 在线观看
    """,
    "quality": """
        best/最好/最佳 good/好/比较好/更好 better 好看/比较好看
        好听/比较好听 好玩/比较好玩 好用/比较好用 好吃 免费
    """,
}

# These give a direction or a scope to their neighbours, so word order counts in a question that has one.
LINKS = """
to/into/到/至 from/从 than/比 by and/和/与/跟/及/以及 or/或/或者 versus/vs before/之前 after/之后 since until
except/excluding/除了 but 给 向 往 被 去 飞 转 per/each/every/每个/各个/各/每
"""

POINTERS = """
it/its this that these those they/them/their he/him/his she/her same former latter other/another/else/其他/其它/别的
instead too one ones above previous here
它 他 她 它们 他们 她们 这/这个 那/那个 这些 那些 其中 上面 上述 刚才 同样 这样 那样 这里 那里
"""

SYNONYMS = """
not/不/没/没有/未 not_able/unable_to/不能/无法/不可以 your/你的/您的/你们/你们的
already/了吗/了没/了没有/了么 did_you/have_you
log_out/logout/sign_out check_in/checkin sign_up/signup opt_in turn_on how_much how_old
movie/film video/videos photo/photos/picture/pic phone/cellphone/mobile_phone/cell_phone start/begin
email/e_mail stop/quit issue/problem fix/repair choose/select child/children/kid cheap/inexpensive exam/examination
big/large fast/quick/quickly advantage/benefit disadvantage/drawback effect/impact/affect 账/帐 账号/帐号 账户/帐户
借款/借钱/贷款 还款/还钱 提现/取现 客户/顾客 区/地区/区域 歌/歌曲
电话/打电话 手机号/手机号码 审核/审批 延期/推迟 扣款/扣钱
银行卡 适合/合适 截图/截屏 网站 电影/影片 成语 消息/信息 相片/照片 男生/男孩/男孩子
女生/女孩/女孩子 小孩/孩子/小孩子 宝宝/婴儿 快速/迅速 %/percent
"""

# After these, "a" is an article. Elsewhere it may be a name, as in "plan a".
BEFORE_ARTICLE = """
between with as like make write become create add book buy start take open request place send choose build report file
"""

# A question that opens so builds on the last answer.
FOLLOW_ON = "what_about how_about of_those of_these of_them among_them among_those instead 那 那么 其中 换成 改成"
# So does one of these, unless it opens its session.
LATER_FOLLOW_ON = "and also now then only just next but 还有 另外 同时 再 顺便 只 然后"

# These only pick among the agent's offers, or give a unit to a value. They are no topic by themselves.
NO_SUBJECT = """
first second third fourth fifth last next option both neither either take with let go only also maybe stop
dollars yuan days weeks months years hours am pm twenty thirty forty fifty hundred thousand did mean work know remember
第 最后 选 项 种 元 块 天 日 号 点 年 月 前 后 者
"""

# Beside a request for a person, these speak of the conversation or the user's mood, and name no matter of their own.
PLEADING = """
if cannot can't don't doesn't didn't won't isn't aren't i'm i'd i've i'll you're you've that's it's there's
something escalation process
otherwise unable possible impossible way option chance further anymore longer enough yet already at all as such
bot robot chatbot machine ai assistant human person people agent someone supervisor manager team service support
useless stupid dumb terrible awful horrible ridiculous unacceptable pointless hopeless nonsense joke bad worst unhelpful
frustrated frustrating annoyed annoying angry upset disappointed disappointing unhappy happy satisfied tired sick fed
waste time circles going getting nowhere keep repeating giving give up forget whatever seriously honestly clearly
obviously urgent urgently important quickly immediately today hurry helping helped assist resolve resolved solve solved
fix fixed sort sorted out handle deal issue problem situation matter case thing request concern explain explanation
understanding misunderstanding mistake think believe feel hope hoping guess seems seem might may must rather prefer
trying tried effort patience following policy rule position exception ready quite truly certain grateful
say saying ask asking talk talking speak listening telling told make making making sense needs needed
机器人 智能 人工 客服 服务 态度 垃圾 废物 没用 笨 傻 蠢 烂 差 差劲 糟糕 无语 服了 烦 气死 生气 失望 满意 着急 浪费 时间
听不懂 看不懂 听 说 讲 话 聊 答 解决 处理 查不到 办不了 帮不上忙 不了 清楚 根本 完全 一点 实在 真 简直 半天
如果 要是 不然 否则 别 废话 重复 东西 玩意 乱七八糟 胡说八道 跟 你们 办法 用 快 赶紧 马上 投诉
"""
