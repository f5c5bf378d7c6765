"""Reads the records of a JSON file that a person may have written."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber

_GAP = re.compile(r"[\s,\ufeff\x1a]*")


def is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def read_json(text: str) -> Iterator[tuple[int, object]]:
    """The objects of JSON Lines or of a list, indented or not, each with its line. Broken JSON ends the reading."""
    text = re.sub(r"\r\n?", "\n", text)
    decoder = json.JSONDecoder(parse_float=WrittenNumber, object_pairs_hook=_without_repeats)
    position, line, in_list = 0, 1, False
    while True:
        gap = _GAP.match(text, position)
        assert gap
        line, position = line + gap[0].count("\n"), gap.end()
        if position == len(text):
            break
        if text[position] == ("]" if in_list else "["):
            in_list, position = not in_list, position + 1
            continue
        try:
            record, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            yield line, InputError(f"It is not JSON: {error.msg}: line {error.lineno}, column {error.colno}.")
            return
        except (ValueError, RecursionError) as error:
            yield line, InputError(f"It is not JSON: {error}.")
            return
        yield line, record
        line, position = line + text.count("\n", position, end), end
    if in_list:
        yield line, InputError("The list is not closed, so the file may be cut off.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the field {repeated!r} is given twice")
    return record
