"""The shortcuts that keep redaction quick on long texts find what a search of the whole text does."""

import json
import random
import re

import pytest

from canaryloop.language.redaction import numbers, placeholders, secrets, view
from canaryloop.language.redaction.placeholders import Placeholders
from tests.language.private_values import VALUES

PIECES = [
    *VALUES, " ", " ", "\n", "\\", "\\n", "\\u0040", "[", "(", "+", "((+", "-", "1", "4567 ", "@", "%40", "a.", "com",
    "token", "Token IS ", "密钥是", "secret\x0b", "abcd1234efgh5678ijk", "risk-", "phone ", "order ", "… [cut]", "１",
    "[email_bcdfghjkmnpq]", "41111111-1111-1111-8111-138123456789", "://u:pw@h", "é", "1234567", "Plain words. " * 17,
]  # fmt: skip
PLAIN_DISGUISE = (
    rf"""\\+(?:u[0-9a-fA-F]{{4}}|[nrtbf"/])?|{view.PLACEHOLDER.pattern}|[{"".join(view.PLAIN_FORMS)}\ud800-\udfff]"""
)


def text(draw, most):
    return "".join(draw.choices(PIECES, k=draw.randrange(most)))


def document(draw):
    named = {draw.choice(["phone", "token", text(draw, 2)]): draw.choice([text(draw, 3), 1234567, ["x", "1234567"]])}
    items = ["plain"] * draw.randrange(40) + [named] + [3] * draw.randrange(40) + [text(draw, 3)]
    return json.dumps(items, ensure_ascii=draw.random() < 0.5)


@pytest.mark.parametrize("seed", range(4))
def test_the_shortcuts_change_no_result(seed, monkeypatch):
    draw, redact = random.Random(seed), Placeholders(b"k" * 32, {}).redact
    texts = [*(text(draw, 14) for _ in range(400)), *(document(draw) for _ in range(100))]
    quick = list(map(redact, texts))

    monkeypatch.setattr(placeholders, "_STRINGS_AT_ONCE", 1)
    monkeypatch.setattr(secrets, "occurs_in", lambda pattern, text: True)
    monkeypatch.setattr(secrets, "_words_with_at_sign", lambda text: [(0, len(text))])
    monkeypatch.setattr(numbers, "_WITHIN_UUID", re.compile(""))
    monkeypatch.setattr(numbers, "_RUN", re.compile(r"(?ai)[+(]{0,2}\d(?:[ ().-]{0,3}+\d){6,}+(?:[ -]?x)?"))
    monkeypatch.setattr(view, "_DISGUISE", re.compile(PLAIN_DISGUISE))
    assert list(map(redact, texts)) == quick != texts
