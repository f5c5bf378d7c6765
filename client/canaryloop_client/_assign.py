"""Assigns each user to one version, for teams that have no traffic router."""

import hashlib
from typing import Literal

from canaryloop_client._log import warn_once
from canaryloop_client._values import label


def assign(user_id: object, share: float, salt: str) -> Literal["control", "canary"]:
    """Return the version that a user gets. Raising `share`, from 0 to 1, only moves users to the canary.

    It is the canary if the first four bytes of SHA-256("<salt>:<user_id>" in UTF-8), as a big-endian unsigned number,
    are less than share * 2**32. With no user or a wrong share it is control, and a warning is logged.
    """
    try:
        if not 0 <= (share := float(share)) <= 1:
            raise ValueError
    except Exception:
        warn_once("assign() needs a share from 0 to 1, such as 0.05 for 5%. It chose control.")
        return "control"
    if not (user := label(user_id)):
        warn_once("assign() got no user id, and chose control. Give it the session id of an anonymous user.")
        return "control"
    digest = hashlib.sha256(f"{label(salt)}:{user}".encode(errors="replace")).digest()
    return "canary" if int.from_bytes(digest[:4], "big") < share * 2**32 else "control"
