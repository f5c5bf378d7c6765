"""Words the errors that ClickHouse gives for a user's own query."""

import re

from clickhouse_connect.driver.exceptions import ClickHouseError

_BEFORE = re.compile(r"^.*?DB::Exception: ", re.DOTALL)
# What follows these is the statement once more, or says where the server is.
_AFTER = re.compile(
    r"(?::? In scope |Expected one of: |Maybe you meant system|"
    r": [Ww]hile (?:executing|processing) | \(version \d| \(for url ).*",
    re.DOTALL,
)
_LONGEST_MESSAGE = 600


def describe_query_error(error: ClickHouseError) -> str:
    """Return ClickHouse's own reason as a sentence, with any name that it suggests."""
    message = _BEFORE.sub("", str(error))
    reason = _AFTER.sub("", message)[:_LONGEST_MESSAGE].rstrip(". \n")
    suggestion = re.search(r"Maybe you meant: \[.*?\]", message)
    hint = f" {suggestion[0]}." if suggestion and suggestion[0] not in reason else ""
    return f"The query failed: {reason}.{hint}"
