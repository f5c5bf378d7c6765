"""What simulated users ask and simulated agents answer. Every name and figure here is made up.

A `{slot}` in a text is filled from `draw_slots`. A pair holds the Chinese, then the English.
"""

from dataclasses import dataclass
from random import Random

Pair = tuple[str, str]
CHINESE, ENGLISH = 0, 1


@dataclass(frozen=True, kw_only=True)
class Topic:
    scenario: str
    question: Pair
    other_words: Pair
    answer: Pair
    # What a user who knows better says that the answer is.
    correction: Pair
    tool: str
    arguments: dict[str, str]
    result: str
    # Asks the same of another `follow_up_slot`, so it is no re-ask. Without one, a good answer ends the session.
    follow_up: Pair | None = None
    follow_up_slot: str = ""
    sql: str = ""
    # What a user runs instead. It has what `sql` gets wrong.
    manual_sql: str = ""
    evidence: Pair | None = None


def _choices(text: str) -> tuple[Pair, ...]:
    return tuple((chinese, english) for chinese, _, english in (pair.partition("=") for pair in text.split(", ")))


_CHOICES = {
    "city": _choices(
        "上海=Shanghai, 北京=Beijing, 广州=Guangzhou, 深圳=Shenzhen, 杭州=Hangzhou, 成都=Chengdu, 武汉=Wuhan, "
        "南京=Nanjing, 重庆=Chongqing, 天津=Tianjin, 苏州=Suzhou, 青岛=Qingdao, 长沙=Changsha, 厦门=Xiamen"
    ),
    "product": _choices(
        "耳机=headset, 咖啡机=coffee maker, 键盘=keyboard, 背包=backpack, 台灯=desk lamp, 显示器=monitor, "
        "电饭煲=rice cooker, 帐篷=tent, 手表=watch, 音箱=speaker, 路由器=router, 行李箱=suitcase, 吹风机=hair dryer"
    ),
    "measure": _choices("销售额=revenue, 毛利=profit, 退款额=refunds, 折扣额=discounts, 运费=freight"),
    "month": _choices("1月=January, 2月=February, 3月=March, 4月=April, 5月=May, 6月=June, 7月=July, 8月=August"),
}
_NUMBERS = {"first": (1, 14), "last": (15, 28), "top": (3, 20), "store": (100, 999), "order": (10_000_000, 99_999_999)}
# What an answer says, which differs from turn to turn.
_FIGURES = {"amount": (8_000, 990_000), "price": (39, 2_999), "days": (2, 9), "percent": (2, 60)}


def draw_slots(random: Random, language: int) -> dict[str, str]:
    slots: dict[str, str] = {}
    for name in (*_CHOICES, *_NUMBERS, *_FIGURES):
        slots |= _draw(random, language, name)
    return slots


def vary_slots(random: Random, language: int, slots: dict[str, str], name: str) -> dict[str, str]:
    """The same slots with another value for `name`, and the new figures that follow from it."""
    varied = dict(slots)
    while varied[name] == slots[name]:
        varied |= _draw(random, language, name)
    for figure in _FIGURES:
        varied |= _draw(random, language, figure)
    return varied


def true_figures(slots: dict[str, str]) -> dict[str, str]:
    """What a correction says in place of the answer's figures."""
    return {"true_amount": str(int(slots["amount"]) * 9 // 10), "true_store": str(100 + int(slots["store"]) % 900)}


def _draw(random: Random, language: int, name: str) -> dict[str, str]:
    """A choice also fills `{name}_key` and `{name}_number`, which SQL and tools use whatever the language."""
    if name not in _CHOICES:
        return {name: str(random.randint(*(_NUMBERS.get(name) or _FIGURES[name])))}
    index = random.randrange(len(_CHOICES[name]))
    pair = _CHOICES[name][index]
    return {name: pair[language], f"{name}_key": pair[ENGLISH], f"{name}_number": f"{index + 1:02}"}


_SALES_OF = "city = '{city_key}' AND item = '{product_key}' AND NOT cancelled"
_DAYS = "day BETWEEN '2026-{month_number}-{first:0>2}' AND '2026-{month_number}-{last}'"

BI_TOPICS = (
    Topic(
        scenario="智能问数",
        question=(
            "{month}{first}日到{last}日{city}{product}的{measure}是多少？",
            "What was the total {measure} of the {product} in {city} from {month} {first} to {last}?",
        ),
        other_words=(
            "我是问{city}{product}的{measure}，{month}{first}日到{last}日是多少",
            "I meant the total {measure} of the {product} in {city}, {month} {first} to {last}",
        ),
        follow_up=(
            "那{city}{month}{first}日到{last}日的{product}呢？",
            "And the {product} in {city}, {month} {first} to {last}?",
        ),
        follow_up_slot="city",
        answer=("{city}{product}的{measure}为 {amount} 元。", "In {city}, {measure} came to ¥{amount}."),
        tool="query_metric",
        arguments={"metric": "{measure_key}", "city": "{city_key}"},
        result="{amount}",
        sql="SELECT sum({measure_key}) FROM sales WHERE city = '{city_key}' AND item = '{product_key}' AND " + _DAYS,
        correction=(
            "已取消的订单不算，{city}{product}的{measure}应为 {true_amount} 元。",
            "Without cancelled orders, {measure} in {city} came to ¥{true_amount}.",
        ),
        manual_sql="SELECT sum({measure_key}) FROM sales WHERE " + _SALES_OF + " AND " + _DAYS,
    ),
    Topic(
        scenario="排行榜",
        question=(
            "{month}{city}{product}{measure}最高的{top}家门店是哪些？",
            "Which {top} stores in {city} had the highest {product} {measure} in {month}?",
        ),
        other_words=(
            "请列出{month}{city}{product}{measure}最高的{top}家门店",
            "List the {top} stores in {city} with the highest {product} {measure} in {month}",
        ),
        follow_up=(
            "换成{month}，{city}的{product}前{top}名呢？",
            "Now the top {top} for the {product} in {city} in {month}",
        ),
        follow_up_slot="month",
        answer=("{store} 号店居首，{measure} {amount} 元。", "Store {store} leads, with {measure} of ¥{amount}."),
        tool="rank_stores",
        arguments={"month": "2026-{month_number}", "limit": "{top}"},
        result="{store},{amount}",
        sql="SELECT store, sum({measure_key}) FROM sales WHERE city = '{city_key}' AND item = '{product_key}' "
        "AND month = '2026-{month_number}' GROUP BY 1 ORDER BY 2 DESC LIMIT {top}",
        correction=(
            "剔除已取消的订单后，居首的是 {true_store} 号店。",
            "Without cancelled orders, store {true_store} leads.",
        ),
        manual_sql="SELECT store, sum({measure_key}) FROM sales WHERE "
        + _SALES_OF
        + " AND month = '2026-{month_number}' GROUP BY 1 ORDER BY 2 DESC LIMIT {top}",
    ),
    Topic(
        scenario="库存查询",
        question=(
            "{city}{store}号店的{product}库存还能卖几天？",
            "How many days of {product} stock are left at store {store} in {city}?",
        ),
        other_words=(
            "帮我看下{city}{store}号店{product}的库存还能卖几天",
            "At store {store} in {city}, how many days of {product} stock are left?",
        ),
        follow_up=("{city}{store}号店的{product}呢？", "What about the {product} at store {store} in {city}?"),
        follow_up_slot="store",
        answer=("按近期销量，还能卖约 {days} 天。", "About {days} days, at the recent rate of sale."),
        tool="query_stock",
        arguments={"store": "{store}"},
        result="{days}",
        sql="SELECT units / daily_units FROM stock WHERE store = {store} AND item = '{product_key}'",
        evidence=("可售天数 = 库存 / 日均销量", "Days of stock = units / daily sales"),
        correction=("扣掉已预订的库存，只够卖 1 天。", "Less the reserved units, there is stock for 1 day."),
        manual_sql="SELECT (units - reserved) / daily_units FROM stock "
        "WHERE store = {store} AND item = '{product_key}'",
    ),
)

# The hard topics have no slots in their questions: many users ask them in the same words, and mostly in vain.
BI_HARD_TOPICS = (
    Topic(
        scenario="智能问数",
        question=(
            "上个财季华东区的复购率是多少？",
            "What was the repeat purchase rate in the east last fiscal quarter?",
        ),
        other_words=(
            "我问的是华东区上个财季的复购率",
            "I asked for the repeat purchase rate in the east last fiscal quarter",
        ),
        answer=("上季度华东区的复购率为 {percent}%。", "Last quarter, {percent}% of customers in the east came back."),
        tool="query_metric",
        arguments={"metric": "repeat_rate"},
        result="{percent}",
        sql="SELECT avg(orders > 1) FROM customers WHERE region = 'east' AND quarter = '2026-Q2'",
        evidence=("财年从 2 月 1 日开始。", "The fiscal year starts on 1 February."),
        correction=(
            "上个财季是 5 月到 7 月，华东区的复购率为 63%。",
            "The last fiscal quarter ran from May to July, and the rate in the east was 63%.",
        ),
        manual_sql="SELECT avg(orders > 1) FROM customers WHERE region = 'east' AND fiscal_quarter = 'FY2026-Q2'",
    ),
    Topic(
        scenario="智能问数",
        question=("剔除退款后，今年的销售额同比增长了多少？", "How much has revenue grown this year, net of refunds?"),
        other_words=("今年销售额同比增长多少？要剔除退款", "Net of refunds, how much has revenue grown this year?"),
        answer=("今年销售额同比增长 {percent}%。", "Revenue is up {percent}% on last year."),
        tool="query_metric",
        arguments={"metric": "revenue"},
        result="{percent}",
        sql="SELECT year, sum(revenue) FROM sales WHERE year >= 2025 GROUP BY year",
        correction=("剔除退款后，今年销售额同比只增长 1.4%。", "Net of refunds, revenue is up only 1.4% on last year."),
        manual_sql="SELECT year, sum(revenue - refunds) FROM sales WHERE year >= 2025 GROUP BY year",
    ),
)

SUPPORT_TOPICS = (
    Topic(
        scenario="物流查询",
        question=("我的订单{order}什么时候能送到{city}？", "When will my order {order} arrive in {city}?"),
        other_words=(
            "订单{order}到底什么时候送到{city}",
            "I just want to know when order {order} will arrive in {city}",
        ),
        follow_up=("另一个订单{order}呢？", "And my other order, {order}?"),
        follow_up_slot="order",
        answer=("订单 {order} 已发货，预计 {days} 天后送达。", "Order {order} has shipped and is due in {days} days."),
        tool="track_order",
        arguments={"order_id": "{order}"},
        result="shipped, due in {days} days",
        correction=(
            "订单 {order} 还在仓库，没有发货。",
            "Order {order} is still in the warehouse and has not shipped.",
        ),
    ),
    Topic(
        scenario="退款",
        question=(
            "订单{order}的{product}坏了，怎么申请退款？",
            "The {product} in order {order} is broken. Can I get a refund?",
        ),
        other_words=(
            "怎么给订单{order}坏了的{product}申请退款",
            "Can I get a refund for the broken {product} in order {order}?",
        ),
        follow_up=("同一单里的{product}也想退掉", "I would like to send back the {product} as well"),
        follow_up_slot="product",
        answer=(
            "已为{product}退款 {price} 元，{days} 天内到账。",
            "I have refunded ¥{price}. It takes up to {days} days.",
        ),
        tool="refund_item",
        arguments={"order_id": "{order}", "item": "{product_key}"},
        result="refunded {price}",
        evidence=("质量问题可在签收后 30 天内全额退款。", "Faulty goods are refunded in full within 30 days."),
        correction=("{product}的退款还应包含运费。", "The refund for the {product} should include the shipping fee."),
    ),
    Topic(
        scenario="商品咨询",
        question=("{city}{store}号店的{product}有现货吗？", "Is the {product} in stock at store {store} in {city}?"),
        other_words=(
            "请问{product}在{city}{store}号店有没有现货",
            "Does store {store} in {city} have the {product} in stock?",
        ),
        follow_up=("那{product}多少钱？", "How much is the {product} there?"),
        follow_up_slot="product",
        answer=("{product}有现货，售价 {price} 元。", "The {product} is in stock, at ¥{price}."),
        tool="find_product",
        arguments={"item": "{product_key}", "store": "{store}"},
        result="in stock, {price}",
        correction=("{store} 号店的{product}已经卖完了。", "The {product} is sold out at store {store}."),
    ),
)

SUPPORT_HARD_TOPICS = (
    Topic(
        scenario="退款",
        question=("用了优惠券的订单，部分退款怎么算？", "How is a partial refund worked out when I used a coupon?"),
        other_words=(
            "我是问用了优惠券以后部分退款怎么算",
            "When I used a coupon, how is the partial refund worked out?",
        ),
        answer=("退款将在 {days} 天内原路退回。", "Refunds reach your card within {days} days."),
        tool="search_policy",
        arguments={"query": "refund"},
        result="1 passage",
        evidence=("退款原路退回。", "Refunds go back to the original means of payment."),
        correction=(
            "优惠券按商品金额分摊，退的是分摊后的实付金额。",
            "The coupon is shared among the items by price, and the refund is what was paid for the item.",
        ),
    ),
    Topic(
        scenario="发票",
        question=("已经开好的发票可以改抬头吗？", "Can I change the company name on an issued invoice?"),
        other_words=("发票已经开好了，抬头还可以改吗", "Can the company name on an issued invoice be changed?"),
        answer=("您可以在订单页面申请发票。", "You can ask for an invoice on the order page."),
        tool="search_policy",
        arguments={"query": "invoice"},
        result="1 passage",
        evidence=("发票可在订单页面申请。", "Invoices are requested on the order page."),
        correction=(
            "可以改，开票后 30 天内作废重开即可。",
            "It can be changed: within 30 days the invoice is voided and issued again.",
        ),
    ),
)

APOLOGY: Pair = ("抱歉，查询失败了，请稍后再试。", "Sorry, the lookup failed. Please try again later.")
ASK_FOR_PERSON: Pair = ("请帮我转人工客服", "Please put me through to a person")
HANDING_OFF: Pair = ("正在为您转接人工客服。", "I am putting you through now.")
COMPLAINTS: tuple[Pair, ...] = (("答非所问", "Not what I asked"), ("结果不对", "This is wrong"))
PUSHBACK: tuple[Pair, ...] = (
    ("不对，这不是我问的", "No, that's not what I asked"),
    ("不对", "That's wrong"),
    ("答非所问", "You didn't answer my question"),
)
NON_ANSWERS: tuple[Pair, ...] = (
    ("抱歉，我无法回答这个问题。", "Sorry, I can't answer that."),
    ("没有找到相关信息。", "I couldn't find any information on that."),
)
CORRECTION_OPENINGS: tuple[Pair, ...] = (("", ""), ("更正：", "Correction: "))
TOOL_ERRORS = ("timed out", "invalid argument", "permission denied")
