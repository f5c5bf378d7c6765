"""Signs the token that lets a browser send one session's feedback: a JWT, by HS256."""

import base64
import hmac
import json
import time
from collections.abc import Mapping


def sign(secret: str, claims: Mapping[str, object], seconds: float) -> str:
    issued = int(time.time())
    header = {"alg": "HS256", "typ": "JWT"}
    payload = {"aud": "canaryloop-browser", "iat": issued, "exp": issued + int(seconds), **claims}
    signed = ".".join(_base64(json.dumps(part, separators=(",", ":")).encode()) for part in (header, payload))
    return f"{signed}.{_base64(hmac.digest(secret.encode(), signed.encode(), 'sha256'))}"


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
