"""Tokens for the tests. Each is named for its role, with `-ours` if it is for the agent `ours` alone."""

import json

ROLES = ("ingest", "read", "review", "release", "admin")
PROXY_ADDRESS = "127.0.0.2"


def secret(name):
    return f"hush-{name}-0123456789abcdefghij"


def bearer(name):
    return {"Authorization": f"Bearer {secret(name)}"}


TOKENS = {
    **{role: {"secret": secret(role), "roles": [role]} for role in ROLES},
    **{f"{role}-ours": {"secret": secret(f"{role}-ours"), "roles": [role], "agent": "ours"} for role in ROLES},
    "ingest-zebra": {"secret": secret("ingest-zebra"), "roles": ["ingest"], "agent": "zebra"},
}
SETTING = json.dumps(TOKENS)
