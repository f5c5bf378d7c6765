"""Private values as people write them. Each is made up, or a network's test number."""

PHONE, CARD, IDENTITY, EMAIL = "13812345678", "4111111111111111", "11010519491231002X", "li.wei@example.com"
KEY = "sk-" + "proj-Ab3" * 5
SPELLINGS = [
    ("phone", [PHONE, "+8613812345678", "+86 138 1234 5678", "138-1234-5678", "(+86)138 12345678", "0086-13812345678",
               "１３８１２３４５６７８", "138\u30001234\u30005678", "138.1234.5678", "＋８６ 138－1234－5678",
               "1381234 5678", "138 123 45678", "138–1234–5678"]),
    ("phone", ["010-62345678", "(010) 6234 5678", "+86 10 6234 5678", "（010）62345678", "+861062345678"]),
    ("phone", ["0755-2345678", "0755 234 5678"]),
    ("phone", ["(415) 555-0132", "415-555-0132", "415.555.0132", "+1 415 555 0132", "+14155550132", "1-415-555-0132"]),
    ("phone", ["+44 20 7946 0958", "+442079460958", "+44 (0)20 7946 0958"]),
    ("card", [CARD, "4111 1111 1111 1111", "4111-1111-1111-1111", "４１１１ １１１１ １１１１ １１１１"]),
    ("card", ["378282246310005", "3782 822463 10005"]),
    ("card", ["6205500000000000004", "6205 5000 0000 0000 004", "620550 0000000000004"]),
    ("identity", [IDENTITY, "11010519491231002x", "110105 19491231 002X", "110105-1949-1231-002Ｘ"]),
    ("email", [EMAIL, "Li.Wei@Example.COM", "li.wei＠example.com", "li.wei%40example.com"]),
    ("secret", [KEY]),
    ("secret", ["AKIA" + "IOSFODNN7EXAMPLE"]),
    ("secret", ["ghp_" + "a1B2" * 9]),
    ("secret", ["eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJlLXNpZw"]),
    ("secret", ["-----BEGIN PRIVATE KEY-----\nTWFkZSB1cA==\n-----END PRIVATE KEY-----"]),
]  # fmt: skip
VALUES = [value for _, spellings in SPELLINGS for value in spellings]
