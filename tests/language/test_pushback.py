import pyarrow as pa
import pytest

from canaryloop.language.pushback import chinese as pushback_chinese
from canaryloop.language.pushback import english as pushback_english
from canaryloop.language.pushback.detect import find_pushback
from canaryloop.language.scan import END, wording

ENGLISH = """
no, that's wrong
that's not what I asked, useless
Wrong.
Nope, incorrect
wrong answer
Wrong again
That is not correct.
That isn't right
That's not it
That doesn't look right to me
These numbers are wrong
The numbers don't add up
Your answer is completely wrong
I think you're mistaken
You're wrong about the date
you got it wrong
You made a mistake in step 2
You used the wrong table
You just made that up
I don't think that's right
None of that is true
That's the wrong order
This is useless
not helpful at all
That didn't help
That didn't work
still doesn't work
Still getting the same error
That makes no sense
That doesn't answer my question
You didn't answer my question
You misunderstood me
You're not listening
You missed the point
Not what I meant
This isn't what I was looking for
That's not the flight I asked about
No, I asked about refunds
I asked for March, not April
I didn't ask for that
I already told you my order number
You keep repeating yourself
What are you talking about?
Did you even read my question?
You're useless
stupid bot
The total should be 42. That's incorrect.
Hmm, that can't be right
no no no, that's all wrong
ur wrong
Try again, that was wrong
That's not the answer I needed
You have misunderstood the question
This has nothing to do with my question
That's a terrible answer
Your previous response was inaccurate
You answered the wrong question
No, that's not my order
That is not at all what I wanted
I'm not satisfied with this answer
You are way off
Your step 2 is wrong because it skips a row
still getting the same mistake
You were supposed to sort them
""".strip().splitlines()

CHINESE = """
不对
不对，这不是我问的
答非所问
不对不对
不对吧？
错了
还是不对
完全不对啊
你说的不对
你回答错了
你理解错了
你是不是搞错了
这个答案是错的
数据不对吧
结果有问题
这不是我想要的
我问的不是这个
我不是这个意思
我问的是退货，不是换货
你没听懂我的意思
你根本没回答我的问题
你在说什么
胡说八道
一点用都没有
还是不行
这跟我的问题有什么关系
都说了好几遍了
不对我问的是上个月
你这回答没用
你给的信息有误
回答得不对
算错了，重新算
你又答错了
这个回答完全没有帮助
不是，你没明白
你们太过分了
太让我失望了
真是无语
你是不是傻
垃圾客服
不對，這不是我問的
答非所問
你說錯了
你沒聽懂我的問題
""".strip().splitlines()

ORDINARY = """
What's wrong with my order?
No, thanks
no, the blue one
No, I want the blue one, not the red
None of these times work for me, is there a later one?
No
No, that's all
No, that's right
No, that's not a problem
That's not bad at all
That's not necessary
I entered the wrong address
I was sent the wrong item
You sent me the wrong size
Wrong item delivered, how do I return it?
My password is incorrect
The exchange rate is wrong
My card doesn't work
I tried my card at the till. It doesn't work.
Is that wrong?
Is that not correct?
That's wrong?
What if that's wrong?
Correct me if I'm wrong, but the fee is $5
Let me know if that's not right
Why is this wrong: 2 + 2 = 5
Which of these answers are wrong?
How many wrong answers did each student give?
True or false: whales are fish
False
Useless facts about cats, please
Translate "no, that's wrong" into French
The app says: that's not correct, try again
Sorry, my mistake, that's not what I meant
I meant Tuesday
This is unrelated, but how do I export?
I asked for a refund last week
I'm not sure, I don't understand the fee
You don't answer the phone on Sundays?
Your wrong-number policy, where is it?
Are you sure?
That doesn't work for me, is there a later train?
Find me another
对不对
这样对不对？
不对外开放吗
不对外开放
不对称加密是什么
密码不对怎么办
密码 不对 怎么办
地址不对，能改吗
我填错了地址
哦不对，是明天
不对，我说错了，是明天
不对吗？
不错啊，谁写的？
没错
我没问题了
不是，是蓝色的那个
不用了，谢谢
没用过这个功能
如果结果不对怎么办
错了几道题？
系统提示：结果不对
我想问的是运费
我是问运费怎么算
推荐一部搞笑电影
我是想通过分析找原因
超过分数线了吗
他喝醉了
怎么投诉？
他妈妈是谁
你他妈妈的电话有吗
垃圾分类怎么做
滚筒洗衣机多少钱
你们不懂英文也能办吗
数据有问题的订单有哪些
數據不對稱怎麼處理
[email_bcdfghjk]
""".strip().splitlines()


def is_pushback(message):
    return find_pushback(pa.array([message])).item()


@pytest.mark.parametrize("message", ENGLISH + CHINESE)
def test_a_complaint_about_the_answer_is_pushback(message):
    assert is_pushback(message)


def test_each_pattern_matches_its_example_which_is_pushback():
    english, chinese = pushback_english, pushback_chinese
    for table in (
        english.IN_ANY_CLAUSE,
        english.AT_THE_START,
        chinese.IN_ANY_CLAUSE,
        chinese.AT_THE_START,
        chinese.ANYWHERE,
    ):
        for example, pattern in table.items():
            assert wording(pattern).search(f"{example}{END}".encode()), example
            assert is_pushback(example), example


@pytest.mark.parametrize("message", ORDINARY)
def test_a_question_a_reply_or_the_users_own_trouble_is_no_pushback(message):
    assert not is_pushback(message)


@pytest.mark.parametrize(
    "typed",
    [
        str.upper,
        str.lower,
        lambda text: text.replace("'", "’"),
        lambda text: text.replace("'", ""),
        lambda text: text.replace(",", ""),
        lambda text: text.replace(",", "，").replace(".", "。"),
        lambda text: f"  {text.replace(' ', '  ')}\n",
        lambda text: f"Ugh... {text}!!",
        lambda text: f"{text} 😡",
        lambda text: f"{text}. Where is the order for [email_bcdfghjk]?",
    ],
)
def test_english_pushback_is_found_however_it_is_typed(typed):
    assert [message for message in map(typed, ENGLISH) if not is_pushback(message)] == []


@pytest.mark.parametrize(
    "form", ["{}！", "{}。。。", "唉，{}", "{} 上个月的销量是多少", "{}，上个月的销量是多少？", "{}😡"]
)
def test_chinese_pushback_is_found_however_it_is_typed(form):
    assert [message for message in map(form.format, CHINESE) if not is_pushback(message)] == []
