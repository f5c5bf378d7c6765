"""Marks a place in a list of sessions. Unlike an offset, a cursor stays where it is while new sessions arrive."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from typing import Annotated, Any, Self

import msgspec

from canaryloop.analysis.sessions.session_filter import Sort
from canaryloop.errors import InputError

AFTER_CURSOR = """
    (rank, started_at, session_id)
    < ({after_rank:Float64}, {after_time:DateTime64(6, 'UTC')}, {after_session:String})
"""
"""SQL for the rows of a `Selection` that follow a cursor, given its `parameters`."""

_YEARS = range(1970, 2300)


class Cursor(msgspec.Struct, array_like=True, frozen=True):
    """The values by which the last session of a page was sorted."""

    sort: Sort
    rank: float
    started_at: Annotated[datetime, msgspec.Meta(tz=True)]
    session_id: str

    @classmethod
    def read(cls, text: str, sort: Sort) -> Self:
        """Return the cursor that `text` spells. Raise InputError unless a list in this order gave it."""
        try:
            cursor = msgspec.json.decode(urlsafe_b64decode(text + "=="), type=cls)
        except (ValueError, msgspec.DecodeError):
            cursor = None
        if cursor is None or cursor.sort != sort or cursor.started_at.year not in _YEARS:
            raise InputError("The cursor should be the `next_cursor` of an earlier page with the same `sort`.")
        return cursor

    @property
    def text(self) -> str:
        return urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"after_rank": self.rank, "after_time": self.started_at, "after_session": self.session_id}
