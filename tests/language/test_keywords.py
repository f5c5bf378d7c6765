import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryloop.language.keywords import has_keyword

TRIALS = [
    ("7 天", ["7 天内", "有7天", "７ 天", "3-7 天", "- 7 天", "7.0 天"], ["17 天", "3.7 天", "0.07 天", "7 小时"]),
    ("7天", ["在 7 天内"], ["27天"]),
    ("72", ["72.", "72, 73", "$72.00", "A72", "71,72", "72.Then"], ["1,720", "720", "172", "72.5", "72,000", "is -72"]),
    ("720", ["700，720"], ["1,720", "720.01"]),
    ("1,720", ["1720", "1,720.0"], ["11,720", "1,720,000"]),
    ("1720 元", ["1,720元"], ["1,7200 元"]),
    ("7.50", ["7.5", "7.500"], ["7.55", "7", "17.5"]),
    ("9月", ["09月"], ["19月", "109月"]),
    ("doc-1", ["see doc-1."], ["doc-12"]),
    ("1.2.3", ["v1.2.3."], ["1.2.34", "11.2.3"]),
    ("七天", ["共七天"], ["十七天", "一百零七天"]),
    ("三十", ["三十天"], ["三十五天"]),
    ("十天", ["十天"], ["三十天"]),
    ("一起", ["周三一起"], []),
    ("72", ["3 -72", "- $72", "**退货**-72"], ["-72", "**-72**", "利润为**-72**", "净利润：¥-72", "-$72"]),
    ("$72", ["$50-$72", "- $72"], ["-$72", "is -$72"]),
    ("18:00", ["9:00 -18:00"], []),
    ("7天", ["7\u00a0天"], ["共 7\n天气好"]),
    ("678", ["12345,678"], ["12,345,678"]),
    ("12345", ["12345,678"], ["12,345,678"]),
    ("192.168", ["192.168.1.1"], ["192.1689.1.1"]),
    ("2024.05", ["2024.05.20"], []),
    ("1.10.2", ["1.10.2"], ["1.1.2", "1.10.20"]),
    ("10.0.0.1", ["10.0.0.1"], ["10.0.1"]),
    ("7.0", ["7", "7.00"], ["7.5"]),
    ("万元", ["五万元"], []),
    ("百万", ["一百万"], []),
    ("万一", ["万一三天没到"], []),
    ("一次性", ["10万一次性到账"], []),
    ("一定赚", ["百分百一定赚"], []),
    ("二十天", ["二十天"], ["一百二十天"]),
    ("十分抱歉", ["周一十分抱歉"], []),
    ("VIP 会员", ["VIP会员"], ["vip 会员"]),
    ("not refundable", ["It is not refundable."], ["Not refundable", "notrefundable"]),
    ("refund", ["refunds"], []),
    ("a.*(b", ["a.*(b"], ["axx(b"]),
]


@pytest.mark.parametrize(("keyword", "found_in", "absent_from"), TRIALS)
def test_a_keyword_is_found_only_where_its_writer_meant(keyword, found_in, absent_from):
    assert [text for text in found_in + absent_from if has_keyword(text, keyword)] == found_in


@given(st.text(st.sampled_from("017７.,- a天七十\n\\["), min_size=1))
def test_a_keyword_is_found_in_itself(keyword):
    assert has_keyword(keyword, keyword)


@given(st.integers(0, 10**7), st.integers(0, 10**7), st.sampled_from(["{}", "{:,}", "{:,.2f}"]))
def test_a_number_is_found_exactly_where_it_is_equal(keyword, other, form):
    for number in (keyword, other, keyword * 10 + 1, keyword + 1000):
        assert has_keyword(f"共 {form.format(number)} 件。", str(keyword)) == (number == keyword)
