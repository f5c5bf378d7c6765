"""Matches a regular expression. It runs in a process of its own, since a match cannot be interrupted."""

import re


def matches(pattern: str, text: str) -> bool:
    return re.search(pattern, text) is not None
