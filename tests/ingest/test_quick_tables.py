"""The shortcuts that keep tables quick give the rows, refusals and notes that reading each cell in full does."""

import random
import re
from datetime import UTC, datetime

import pytest

from canaryloop.formats import values
from canaryloop.ingest.events import spelling
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.events.table_rows import Table, TableRow

NOW = datetime(2026, 10, 1, tzinfo=UTC)
NUMBERS = [
    "",
    "1",
    "0",
    "007",
    "1.5",
    "1,5",
    "1.234",
    "12.0",
    "1e3",
    "NULL",
    "n/a",
    "-1",
    "3 s",
    "9" * 17,
    "٣",
    4,
    None,
]
CELLS = {
    "type": ["turn", "turn", "Turn", "score", "feedback"],
    "agent": ["bi"],
    "Version": ["1.10"],
    "time": ["2026-09-14 08:00:00+08:00", "2026-09-14T08:00:00.5-01:30", "2026-09-14 28:00:00+00:00", "1789372800"],
    "Session ID": ["s", "s", "7.0", "1.2E+17"],
    "turn_id": ["1"],
    "latency_ms": NUMBERS,
    "input_tokens": NUMBERS,
    "value": NUMBERS,
    "name": ["grade"],
    "kind": ["Thumbs up", ""],
    "tools": ["", "[]", '["\\ud83d"]', '[{"name": "find", "other": 1, "args": 1.10}]', "["],
    "attributes.channel": ["", "web"],
    "other": ["", "x"],
}


@pytest.mark.parametrize("decimal_mark", [None, ".", ",", "?"])
def test_the_shortcuts_change_no_result(decimal_mark, monkeypatch):
    draw, table = random.Random(0), Table(list(CELLS), decimal_mark)
    rows = [TableRow(table, [draw.choice(cells) for cells in CELLS.values()]) for _ in range(1000)]
    quick = Checker(NOW).check(enumerate(rows))

    monkeypatch.setitem(vars(table), "fields", None)
    monkeypatch.setattr(spelling, "_PLAIN_NUMBER", re.compile("(?!)"))
    monkeypatch.setattr(spelling, "DEEPEST", -1)
    monkeypatch.setattr(values, "_ISO", re.compile("(?!)"))
    assert Checker(NOW).check(enumerate(rows)) == quick
    assert quick.rows and quick.rejected and quick.notes
