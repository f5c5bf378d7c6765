import json
from collections import defaultdict
from itertools import pairwise, permutations
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.reask import flagged_share, read_pairs
from canaryloop.language.reasks.compare import conflict, same_question
from canaryloop.language.reasks.detect import is_reask
from canaryloop.language.reasks.question import LONGEST_READ, read_question

ENGLISH = [
    "How do I reset my password?",
    "Who are you?",
    "revenue",
    "Great Wall ticket prices",
    "What was the revenue in the east region last month?",
    "Show the top 5 products by refunds in Q3 2025",
    "Where is order A-1042?",
    "Why is the invoice not paid?",
    "What about March?",
]
CHINESE = [
    "销量",
    "退货率呢",
    "你是谁",
    "怎么退款？",
    "上个月华东区的销售额是多少？",
    "查一下订单A1042的物流",
    "Q3的GMV是多少",
]


@pytest.mark.parametrize("question", ENGLISH + CHINESE)
def test_an_exact_repeat_is_a_reask(question):
    assert is_reask(question, question)


@pytest.mark.parametrize("question", ENGLISH)
@pytest.mark.parametrize(
    "complaint",
    [
        "no, I asked {}",
        "No I asked {}",
        "That's not what I asked. {}",
        "Wrong answer! {}",
        "You didn't answer my question: {}",
        "That is not right, try again. {}",
        "Let me rephrase: {}",
        "{}. I already asked this!",
    ],
)
def test_english_complaints_around_a_repeat_do_not_hide_it(question, complaint):
    assert is_reask(question, complaint.format(question))


@pytest.mark.parametrize("question", CHINESE)
@pytest.mark.parametrize(
    "complaint",
    [
        "不对，我问的是{}",
        "不对我问的是{}",
        "错了！{}",
        "你没听懂我的意思，{}",
        "再问一遍：{}",
        "不是，我是说{}",
        "{}，你答错了",
    ],
)
def test_chinese_complaints_around_a_repeat_do_not_hide_it(question, complaint):
    assert is_reask(question, complaint.format(question))


@pytest.mark.parametrize(
    ("previous", "question"),
    [
        ("How do I reset my password?", "What's the way to reset the password"),
        ("How can I delete my account?", "I want to remove my account"),
        ("What was the revenue in March?", "March revenue please"),
        ("How many orders shipped last week?", "Number of orders shipped in the previous week"),
        ("Show the top five products", "show top 5 products"),
        ("Orders above 1,000 dollars", "orders above 1000 dollars"),
        ("What was the profit from May 8 to 18?", "I meant the profit, May 8 to 18"),
        ("May I see the refund policy?", "Can I see the refund policy?"),
        ("Revenue in Q3", "revenue in the third quarter"),
        ("Flights from Boston to Denver", "flights to denver from boston"),
        ("怎么修改登录密码？", "登陆密码如何更改"),
        ("上个月华东区的销售额是多少？", "帮我查一下华东地区上月销售额"),
        ("三月份的退货率", "3月退货率是多少"),
        ("二〇二四年的利润", "2024年利润"),
        ("超过一万的订单", "超过10000的订单"),
        ("这款耳机好不好用", "这款耳机好用吗？"),
        ("２０２５年Ｑ３的ＧＭＶ是多少？", "2025年q3的gmv是多少"),
        ("ｒｅｓｅｔ　ｍｙ　ｐａｓｓｗｏｒｄ", "reset my password"),
        ("What’s the refund policy?", "what is the refund policy"),
        ("iPhone的库存还有多少", "查下 iphone 库存"),
    ],
)
def test_the_same_question_in_other_words_is_a_reask(previous, question):
    assert is_reask(previous, question)
    assert is_reask(question, previous)


ENGLISH_SLOTS = [
    "in january|in february|in may|in June|in Q1|in q2|in the third quarter|in 2024|in 2025|in H1",
    "on monday|on Tuesday|last friday|this friday|next friday|today|yesterday|on March 3rd|on March 4th",
    "last week|this week|next week|last month|this month|last quarter|last year|this year",
    "in the last 7 days|in the last 30 days|in the next 7 days|in the last 7 weeks|in the last two days",
    "in the north|in the south|in austria|in australia|in the US|in the uk|in new york|in Boston|in emea",
    "in store 12|in store 21|in store twenty|in store three|in store 1.5|in store B|in store C",
    "for account ab_123|for account ab_124|for account X9F2|for account 007|for account 7",
    "for Microsoft|for MicroStrategy|for globex|for initech|for Stark Industries",
    "from boston to denver|from denver to boston",
]
CHINESE_SLOTS = [
    "一月|二月|十一月|12月|第一季度|二季度|2024年|2025年|上半年|下半年|3月5日|3月6日",
    "上个月|本月|下个月|上上个月|上一周|下一周|本周|今年|去年|前年|昨天|今天|上季度",
    "周一|周二|星期天|上周一|下周一|上周五|上星期三|上星期四|最近7天|最近三十天|未来7天",
    "华东|华南|东北|山东|山西|陕西|广州|深圳|美国|德国|南方|北方|义乌|昆山",
    "第一家门店|第二家门店|第十二家门店|第二十家门店|第一百零五家门店|第一百五十家门店|SKU123|SKU124",
    "小米|华为|阿里巴巴|字节跳动|线上|线下",
    "北京到上海|上海到北京",
]


@pytest.mark.parametrize(
    ("sentence", "slots"),
    [
        (sentence, slots)
        for sentences, all_slots in [
            (
                [
                    "What was the revenue {}?",
                    "could you please break down the net revenue {} by product line and sales channel for the board",
                ],
                ENGLISH_SLOTS,
            ),
            (["{}的销售额是多少？", "请帮我按产品线和销售渠道统计{}的净销售额并生成汇报用的图表"], CHINESE_SLOTS),
        ]
        for sentence in sentences
        for slots in all_slots
    ],
)
def test_another_period_place_number_or_name_is_never_a_reask(sentence, slots):
    questions = [sentence.format(slot) for slot in slots.split("|")]
    assert all(is_reask(question, question) for question in questions)
    for previous, question in permutations(questions, 2):
        assert not is_reask(previous, question), (previous, question)
        assert conflict(read_question(previous), read_question(question)), (previous, question)


@pytest.mark.parametrize(
    ("previous", "question"),
    [
        ("What was the total revenue?", "What was the total revenue in March?"),
        ("revenue by channel", "May revenue by channel"),
        ("What was the revenue in March?", "no, I asked about revenue in April"),
        ("net revenue by channel in texas", "Could you give me ohio's net revenue by channel?"),
        ("What was the revenue in the east last month?", "What was the refund rate in the east last month?"),
        ("Show revenue by product category for March", "and refunds by product category in March please"),
        ("Which product has the highest margin?", "Which product has the lowest margin?"),
        ("List the open support tickets", "How many open support tickets are there?"),
        ("Which invoices were paid?", "Which invoices weren't paid?"),
        ("Show the customer names", "Also show the customer names and emails"),
        ("How do I log in to the partner billing portal?", "How do I log out of the partner billing portal?"),
        ("上个月华东区的销售额是多少？", "上个月华东区的退货率是多少？"),
        ("上个月华东区的销售额是多少？", "那华南呢？"),
        ("华东的销售额是多少", "不对，我问的是华南的销售额"),
        ("销量最高的产品", "销量最低的产品"),
        ("哪些订单已发货", "哪些订单未发货"),
        ("销售额同比增长多少", "销售额环比增长多少"),
        ("这家酒店的电话是多少", "酒店的地址在哪"),
        ("怎么上架商品", "怎么下架商品"),
    ],
)
def test_a_follow_up_that_changes_the_question_is_not_a_reask(previous, question):
    assert not same_question(read_question(previous), read_question(question))
    assert not is_reask(previous, question)


@pytest.mark.parametrize(
    "message",
    [
        *["yes", "OK", "ok?", "no", "thanks", "Thank you so much!", "yes, please proceed", "go on", "continue"],
        *["Sounds good, go ahead.", "Yes, please proceed with the booking.", "hello", "next", "y", "2", "ab_123"],
        *[
            "好的",
            "继续",
            "是的",
            "谢谢",
            "嗯嗯",
            "可以",
            "确认",
            "好的，请继续",
            "没问题",
            "收到，谢谢！",
            "ＯＫ",
            "你好",
        ],
        *["", "   ", "???", "👍", " " * 5000],
    ],
    ids=lambda message: message[:30],
)
def test_a_message_that_asks_nothing_is_never_a_reask(message):
    assert not is_reask(message, message)
    assert not is_reask("How do I reset my password?", message)


@pytest.mark.parametrize(
    "request_",
    [
        "find me another",
        "Find me another hotel in Paris",
        "Could you please suggest a different restaurant?",
        "tell me another joke",
        "another one please",
        "a different one",
        "show me more",
        "Give me 5 more examples",
        "more results",
        "Any other options?",
        "Is there another flight?",
        "Too pricey. Show me something else",
        "what else do you recommend?",
        "next song",
        "换一个",
        "换一家酒店",
        "帮我换一批吧",
        "再来一个",
        "再讲一个笑话",
        "再推荐几部电影",
        "还有别的吗？",
        "有没有其他颜色",
        "下一首",
        "還有別的嗎",
        "換一個",
    ],
)
def test_asking_for_another_is_no_reask_even_twice_in_a_row(request_):
    assert not is_reask(request_, request_)


@pytest.mark.parametrize(
    ("previous", "question"),
    [("Find me a hotel in Paris", "Find me another hotel in Paris"), ("推荐一部科幻电影", "再推荐一部科幻电影")],
)
def test_asking_for_another_does_not_repeat_the_request_for_the_first(previous, question):
    assert not is_reask(previous, question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I get another card?",
        "Can I transfer money to another bank?",
        "How can I earn more money?",
        "Show more than 5 orders per customer",
        "Next train to Cambridge?",
        "next month revenue",
        "List other income for March",
        "怎么换一个头像",
        "我想换个手机号",
        "再查一次订单状态",
    ],
)
def test_a_repeated_question_that_only_has_such_a_word_is_a_reask(question):
    assert is_reask(question, question)


def test_very_long_text_is_a_reask_only_when_repeated_whole():
    pasted = "The quarterly report says a great deal. " * 25_000
    assert is_reask(f"{pasted}Summarise it. {pasted}", f"{pasted}summarise  it. {pasted}")
    assert not is_reask(f"{pasted}Summarise it. {pasted}", f"{pasted}Translate it. {pasted}")
    assert not is_reask(pasted, "What does the quarterly report say?")


@pytest.mark.parametrize("unit", ["9", "1.", "1,", "九", "亿", "九亿", "上", "不", "a", "'", "9万"])
def test_a_long_run_of_one_thing_is_read(unit):
    text = "revenue " + unit * (LONGEST_READ // len(unit) - 10)
    assert is_reask(text, text)


FRAGMENTS = [*"一两十万亿零〇月周上不没的第，？ .,'3０²٣A\ud800", "季度", "May", "n't", "sales", "1st", "to", "北京"]
TEXTS = st.text() | st.lists(st.sampled_from(FRAGMENTS)).map("".join)


@given(TEXTS, TEXTS)
def test_any_text_that_asks_repeats_itself_and_conflict_is_symmetric(one, other):
    first, second = read_question(one), read_question(other)
    assert is_reask(one, one) == first.asks
    assert conflict(first, second) == conflict(second, first)
    assert not (conflict(first, second) and is_reask(one, other))


def test_recall_and_false_positives_on_public_question_pairs(real_data):
    shares = {key: flagged_share(pairs) for key, pairs in read_pairs([real_data("question-pairs.jsonl")]).items()}
    assert mean(shares[source, True] for source in ("quora", "lcqmc", "bq")) >= 0.62
    assert mean(shares[source, False] for source in ("chase", "sparc")) <= 0.022


def test_few_turns_of_airline_support_conversations_are_flagged(real_data):
    sessions = defaultdict(list)
    for event in map(json.loads, real_data("tau-airline.jsonl").read_bytes().splitlines()):
        if event["type"] == "turn":
            sessions[event["session_id"]].append(event["question"])
    assert flagged_share([pair for questions in sessions.values() for pair in pairwise(questions)]) < 0.015
