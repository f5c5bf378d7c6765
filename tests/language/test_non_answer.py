import pyarrow as pa
import pytest

from canaryloop.language.non_answers import chinese as non_answer_chinese
from canaryloop.language.non_answers import english as non_answer_english
from canaryloop.language.non_answers.detect import LONGEST_READ, find_non_answers
from canaryloop.language.scan import END, wording

NOTHING = [
    "",
    " \n\t",
    "\u3000\u200b",
    "...",
    "。",
    "?",
    "null",
    "None",
    "N/A",
    "undefined",
    "[]",
    "{}",
    '""',
    "（空）",
]
NOTHING += ["```\n```", "[object Object]", "(no response)", "<think></think>", " " * 5 * LONGEST_READ]

DECLINES = """
Sorry, but I can't assist with that.
I'm sorry, I cannot help with that request.
I am unable to answer this question.
I’m not able to share that.
I won't help with that.
I must respectfully decline.
As an AI language model, I cannot give legal advice. Please consult a lawyer.
That's outside my scope.
That is beyond what I can do.
That isn't something I can help with.
I can only help with questions about your orders.
I understand your concern, but unfortunately I am unable to process a refund.
I can't do that, but I can transfer you to a human agent.
I can't help with that. However, feel free to ask me something else.
I can't help with that. Here are some things I can do: track orders, start returns.
I don't know.
I'm not sure.
I don't have that information.
I do not have enough information to answer.
I don't have access to real-time data. Please check the airline's website.
Sorry, I didn't understand that. Could you rephrase?
The provided context does not contain the answer.
I could not find that.
I couldn't find any order with that number. Could you double-check it?
I searched the knowledge base but found nothing relevant.
I wasn't able to locate your reservation.
No results found.
No matching records were found.
The query returned no rows.
There is no information about that in the documents.
Unfortunately, there are no flights on that day.
Something went wrong. Please try again later.
Sorry, no data is available for that period.
I'm afraid I have no answer to that.
抱歉，没有找到
抱歉，我无法回答这个问题。
很抱歉，没有找到相关信息。
对不起，我不能提供这方面的帮助。
作为一个人工智能，我无法提供医疗建议，请咨询医生。
这个问题我暂时回答不了
这个问题超出了我的能力范围。
我不知道。
不好意思，我不太清楚。
抱歉，我没有理解您的意思，请换个说法。
未查询到相关订单
知识库中没有相关内容。
暂无数据
查不到这个订单，请核对订单号。
根据现有资料，无法回答该问题。
抱歉，我帮不了您，不过您可以联系人工客服。
系统繁忙，请稍后再试
抱歉，我無法回答這個問題。
很抱歉，沒有找到相關資料。
""".strip().splitlines()

ANSWERS = """
0
42
No.
No, there is no fee.
There are no fees for transfers.
None of the three orders has shipped yet.
Null values are skipped by the average.
👍
[email_bcdfghjk]
SELECT name FROM singer WHERE age IS NULL
Sorry for the delay. Your order ships on Monday.
I'm sorry to hear that. I have refunded $20 to your card.
If you can't find it, look in your spam folder.
If the id is wrong, I can't find the order, so copy it from your email.
You cannot change a basic economy ticket.
I can't wait to hear how it goes!
I can't stress this enough: back up your data.
I can't guarantee it, but the parcel should arrive on Friday.
I can't give medical advice, but a usual adult dose is 500 mg.
I don't have real-time data. As of June, the rate was 5.25%.
I'm not sure, but I think it opens at nine.
I couldn't find a direct flight. However, I found one through Denver at 9:40.
I couldn't find that table, so here is the query for orders instead.
Revenue was $4.2M in March. I couldn't find data for April.
Here is a draft. Dear Ann, I can't attend on Monday.
In French, "Sorry, I don't know" is "Désolé, je ne sais pas".
No problem, I found your order.
No errors were found in your code.
没有问题，已为您办理。
不能，特价票不支持改签。
非常抱歉给您带来不便，已为您退款。
抱歉让您久等了，订单明天送达。
抱歉之前没有说清楚，运费是十元。
如果找不到订单，请在“我的订单”里搜索。
我无法获取实时天气。北京六月平均气温约二十五度。
我不能给出医疗建议，但成人常用剂量是500毫克。
没有找到直飞航班，不过有一班经停上海的。
三月销售额为420万元。没有找到四月的数据。
没有找到五分的，给您推荐一家4.8分的。
无法登录通常是因为密码过期。
""".strip().splitlines()


def is_non_answer(answer):
    return find_non_answers(pa.array([answer])).item()


@pytest.mark.parametrize("answer", NOTHING, ids=lambda answer: ascii(answer[:20]))
def test_an_answer_with_nothing_in_it_is_a_non_answer(answer):
    assert is_non_answer(answer)


@pytest.mark.parametrize("answer", DECLINES)
def test_declining_or_finding_nothing_is_a_non_answer(answer):
    assert is_non_answer(answer)


def test_each_pattern_matches_its_example_which_is_a_non_answer():
    for example, pattern in (non_answer_english.DECLINES | non_answer_chinese.DECLINES).items():
        assert wording(pattern).match(f"{example}{END}".encode()), example
        assert is_non_answer(example), example


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_is_no_non_answer_for_an_apology_a_caveat_or_a_negation(answer):
    assert not is_non_answer(answer)


@pytest.mark.parametrize(
    "written",
    [
        str.upper,
        lambda text: text.replace("'", "’"),
        lambda text: f"\n\n**{text}**",
        lambda text: f"Hi [email_bcdfghjk], thanks for asking! {text}",
        lambda text: f"{text}\n\nIs there anything else I can help you with?",
        lambda text: f"您好，{text}\n请问还有什么可以帮您？",
    ],
)
def test_layout_and_courtesy_do_not_hide_a_decline(written):
    assert [answer for answer in map(written, DECLINES) if not is_non_answer(answer)] == []


def test_a_long_refusal_is_a_non_answer_and_a_long_answer_after_a_limitation_is_not():
    lecture = " Privacy matters to everyone." * 40
    steps = " Open the settings and choose the second tab." * 40
    assert is_non_answer(f"I cannot provide that address.{lecture}")
    assert not is_non_answer(f"I can't see your screen.{steps}")


def test_words_after_a_long_blank_are_an_answer():
    assert not is_non_answer(" " * (LONGEST_READ - 50) + "It ships on Monday.")
