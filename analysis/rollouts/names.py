"""Checks a rollout's name. This is apart from the models so that a command can do so without importing them."""

import re

# As long as a name in Kubernetes. No dot comes first, since a path would lose `.` and `..`.
_NAME = re.compile(r"\w[\w.-]{0,252}")
NAME_RULE = "a name has up to 253 letters, digits, '_', '.' and '-', and does not begin with '.' or '-'"


def is_rollout_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None
