import json
import os
import subprocess
import sys
import time
from statistics import mean

import pytest

from benchmarks.grouping import merged_share
from benchmarks.reask import read_pairs
from canaryloop.language.grouping.keys import asks_something, group_key
from canaryloop.language.handoff import asks_for_human


def key(question):
    return group_key(question, opens_session=True)


@pytest.mark.parametrize(
    "wordings",
    [
        "How do I reset my password? | reset password | ＲＥＳＥＴ ＰＡＳＳＷＯＲＤ!!",
        "reset password | Hi, can you help me reset my password? Thanks",
        "How can I delete my account? | I want to remove my account | That's wrong. I'd like to delete my account",
        "What was the revenue in March? | March revenue | show me revenue for march please",
        "March revenue | no, I asked about March revenue",
        "hotels in Paris | Paris hotels",
        "What is the size of the table? | table size",
        "How many orders were shipped last month? | number of orders shipped last month",
        "changing my address | change address | How do I change my address?",
        "What's the price of the iPhone 15? | iphone 15 price",
        "What is the difference between a piano and an organ? | difference between organ and piano",
        "flights from Boston to Paris tomorrow | tomorrow's flights from boston to paris",
        "orders over 10,000 | orders over 10000",
        "上个月华东区的销售额是多少？ | 帮我查一下华东地区上月销售额 | 不对，我问的是华东区上月的销售额",
        "怎么修改密码 | 密码如何更改？ | 你好，请问怎样改密码呀",
        "超过一万的订单 | 超过10000的订单 | 超过1万的订单有哪些",
        "退款 | 我要退款 | 怎么退款？",
    ],
)
def test_wordings_of_one_question_share_a_key(wordings):
    keys = {key(wording) for wording in wordings.split(" | ")}
    assert len(keys) == 1
    assert None not in keys


@pytest.mark.parametrize(
    "questions",
    [
        "top 5 products | top 10 products | top products | top -5 products | top 5% products | top .5 products",
        "three open orders | the third open order | one open order | the first open order | open orders",
        "orders > 100 | orders < 100 | orders >= 100 | orders = 100 | orders != 100 | orders $100 | orders €100",
        "orders over 100 | orders at least 100 | orders more than 100 | orders under 100",
        "revenue in March | revenue in May | revenue | revenue last month | revenue before March | revenue since March",
        "sales in the US | sales in the UK | sales | sales in IT department | sales department",
        "status of order AB-12 | status of order AB-21 | status of order 12-AB",
        "orders for daniel | orders for danielle | orders for will | orders for simon | orders for simone | orders",
        "price of plan a | price of plan b | price of plan | plan i price",
        "learn c | learn c++ | learn c# | learn java",
        "what is my phone number | what is your phone number",
        'lyrics of "Hello" | lyrics of "Please" | lyrics',
        "paid orders | orders not paid | unpaid orders | orders paid or shipped | orders paid and shipped",
        "cancel my order | was my order cancelled? | did you cancel my order? | don't cancel my order",
        "why can't I cancel my order | why cancel my order | when can I cancel my order",
        "how many orders | list orders | average order | largest order | smallest order | longest order",
        "highest price and lowest sales | lowest price and highest sales",
        "flights from oslo to bergen | flights from bergen to oslo | flights to oslo | flights from oslo",
        "does alice owe bob | does bob owe alice",
        "alice paid bob | alice was paid by bob",
        "change my flight to tomorrow | change tomorrow's flight",
        "北京到义乌的机票 | 义乌到北京的机票 | 北京的机票 | 到北京的机票",
        "张三欠李四多少钱 | 李四欠张三多少钱",
        "王可的业绩 | 王能的业绩 | 王有才的业绩 | 王才的业绩 | 王中的业绩 | 业绩",
        "美的空调销量 | 格力空调销量 | 空调销量",
        "北京义乌机票 | 义乌北京机票",
        "超过三百五的订单 | 超过三百零五的订单 | 超过三四的订单 | 超过34的订单",
        "history of art | art of history",
        "蜂蜜的价格 | 蜜蜂的价格",
        "花呗怎么还款 | 借呗怎么还款 | 怎么还款",
        "有多少订单 | 有哪些订单 | 订单最多 | 订单最少",
        "取消订单 | 订单取消了吗 | 不能取消订单 | 不要取消订单",
        "上周一的销量 | 上周二的销量 | 上周的销量 | 上上周的销量 | 一月的销量 | 一个月的销量",
        "किताब का दाम | कातिब का दाम",
    ],
)
def test_different_questions_have_different_keys(questions):
    keys = [key(question) for question in questions.split(" | ")]
    assert None not in keys
    assert len(set(keys)) == len(keys), keys


REPLIES = [
    *[
        "",
        "  ",
        "???",
        "👍",
        "yes",
        "Yes, please.",
        "no thanks",
        "I don't know",
        "好的",
        "谢谢",
        "the second one",
        "第二个",
        "42",
        "ZFA04Y",
    ],
    *["3月5日", "tomorrow", "Beijing", "No, that's all. Thanks for your help! Have a great day.", "mia@example.com"],
]


@pytest.mark.parametrize("opens_session", [True, False])
@pytest.mark.parametrize(
    "text",
    [*REPLIES, "talk to a human", "转人工", "那华南呢？", "what about last month?", "cancel it", "what about shoes?"],
)
def test_replies_and_follow_ups_are_never_merged(text, opens_session):
    assert group_key(text, opens_session=opens_session) is None


@pytest.mark.parametrize(
    "text",
    ["退款", "reset password", "economy class", "What is the price?", "and sort the orders by date", "它的销量是多少"],
)
def test_a_short_or_leaning_question_has_no_key_later_in_a_session(text):
    assert group_key(text, opens_session=False) is None


@pytest.mark.parametrize(
    "text",
    [
        "How do I reset my password?",
        "How do I get a refund?",
        "Where is my order?",
        "我的订单在哪里",
        "上个月华东区的销售额是多少？",
        "What was the revenue in March?",
    ],
)
def test_a_whole_question_has_one_key_wherever_it_stands(text):
    assert group_key(text, opens_session=False) == key(text) is not None


def test_a_closing_there_points_back_unless_it_asks_what_exists():
    assert group_key("How much is the coffee maker there?", opens_session=False) is None
    assert group_key("How many open refund requests are there?", opens_session=False)


def test_keys_are_the_same_in_another_process():
    question = "上月华东 average price of iPhone 15"
    script = "from canaryloop.language.grouping.keys import group_key\n"
    script += f"print(ascii(group_key({question!a}, opens_session=True)))"
    shown = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert shown.strip() == ascii(key(question))


@pytest.mark.parametrize(
    "unit", ["a", "a ", "1", "1,", "a.", "一", "我要", "please ", "my id is ", "号", " ", "?", "\0\ud800"]
)
def test_long_text_takes_no_quadratic_time(unit):
    text = "refund policy details " + unit * (50_000 // len(unit))
    started = time.process_time()
    group_key(text, opens_session=False)
    asks_something(unit * (50_000 // len(unit)))
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    "text",
    [
        *["talk to a human", "Can you transfer me to an agent?", "agent", "Human please!", "I want a real person"],
        *["This is useless, let me speak to your manager", "Is there someone else I can talk to?"],
        *["转人工", "我要找人工客服", "人工", "答非所问，帮我转人工客服吧", "转人工！转人工！", "怎么联系人工客服？"],
    ],
)
def test_a_request_for_a_person_is_recognised(text):
    assert asks_for_human(text)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "",
            "how many human agents do we have?",
            "How many users asked to talk to a human?",
            "transfer $50 to my agent",
        ],
        *["Please don't transfer me to an agent", "sales by region, agent and manager", "talk to human resources"],
        *[
            "人工成本是多少",
            "转人工率是多少",
            "上月转人工的会话有多少",
            "不要转人工",
            "人工智能是什么",
            "材料，人工，运费各是多少",
        ],
    ],
)
def test_a_mention_of_a_person_is_no_request(text):
    assert not asks_for_human(text)


@pytest.mark.parametrize(
    "text",
    [
        "退款",
        "cancel it",
        "那华南呢？",
        "Thanks! I also need to add a bag.",
        "Yes, but can I keep my seat?",
        "我要改签",
    ],
)
def test_a_question_or_request_asks_something(text):
    assert asks_something(text)


@pytest.mark.parametrize(
    "text", [*REPLIES, "My user ID is mia_li_3668.", "我的订单号是12345", "Yes, please proceed with the booking."]
)
def test_agreement_thanks_and_values_ask_nothing(text):
    assert not asks_something(text)


def test_real_rewordings_merge_and_real_follow_ups_do_not(real_data):
    shares = {group: merged_share(pairs) for group, pairs in read_pairs([real_data("question-pairs.jsonl")]).items()}
    assert max(share for (_, same), share in shares.items() if not same) <= 0.01
    assert mean(share for (_, same), share in shares.items() if same) >= 0.11


def test_most_real_handoffs_follow_a_request_and_few_other_turns_are_one(real_data):
    events = map(json.loads, real_data("tau-airline.jsonl").read_text(encoding="utf-8").splitlines())
    found = {True: [], False: []}
    for turn in (event for event in events if event["type"] == "turn"):
        found["transfer_to_human_agents" in turn.get("tools", [])].append(asks_for_human(turn["question"]))
    assert mean(found[True]) >= 0.6
    assert mean(found[False]) <= 0.02
