"""What a shop's page sends its feedback with."""

import time

import jwt

SECRET = "a secret that the tests alone use, of more than sixty-four characters"
ORIGIN = "https://shop.example.com"
UP = {"kind": "thumbs_up", "turn_id": "1"}


def token(secret=SECRET, algorithm="HS256", **changes):
    claims = {"aud": "canaryloop-browser", "exp": time.time() + 600, "agent": "shop", "session_id": "s"} | changes
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, secret, algorithm)
