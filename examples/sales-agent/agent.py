"""A sales assistant that turns a question into SQL and runs it on SQLite. Rules stand in for a language model.

`v1` has a fault, which `v2` fixes: it counts refunded orders as sales.

    python agent.py setup               makes shop.db
    python agent.py v1 QUESTION TIME    answers, and prints the turn as an event
"""

import json
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

DATABASE = Path(__file__).with_name("shop.db")
REGIONS = {"east": "east", "华东": "east", "west": "west", "华西": "west"}
LAST_MONTH = "day >= date(:asked_at, 'start of month', '-1 month') AND day < date(:asked_at, 'start of month')"


def v1(request: dict[str, Any]) -> dict[str, Any]:
    return _answer(request, sales="sum(amount)")


def v2(request: dict[str, Any]) -> dict[str, Any]:
    return _answer(request, sales="sum(amount) FILTER (WHERE status = 'paid')")


def _answer(request: dict[str, Any], sales: str) -> dict[str, Any]:
    question = request["question"].lower()
    if "sales" in question or "销售额" in question:
        measure = f"round({sales}, 2)"
    elif "orders" in question or "订单" in question:
        measure = "count(*)"
    else:
        return {"answer": "I can tell you about sales and orders.", "tools": []}
    conditions = [f"region = '{region}'" for word, region in REGIONS.items() if word in question]
    if "last month" in question or "上个月" in question:
        conditions.append(LAST_MONTH)
    sql = f"SELECT {measure} FROM orders WHERE {' AND '.join(conditions) or 'true'}"
    # A case pins what "last month" meant.
    asked_at = request.get("asked_at") or datetime.now(UTC).isoformat()
    with closing(sqlite3.connect(f"{DATABASE.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        rows = connection.execute(sql, {"asked_at": asked_at}).fetchall()
    return {"answer": f"{rows[0][0] or 0:,}", "sql": sql, "rows": rows, "tools": ["query_orders"]}


def _print_turn(version: str, question: str, time: str) -> None:
    reply = {"v1": v1, "v2": v2}[version]({"question": question, "asked_at": time})
    turn = {"type": "turn", "agent": "sales", "version": version, "session_id": "demo", "turn_id": "1", "time": time}
    said = {name: reply.get(name) for name in ("answer", "sql", "tools")}
    print(json.dumps(turn | {"question": question} | said, ensure_ascii=False))


if __name__ == "__main__":
    if sys.argv[1:] == ["setup"]:
        with closing(sqlite3.connect(DATABASE)) as database:
            database.executescript(DATABASE.with_suffix(".sql").read_text(encoding="utf-8"))
    elif len(sys.argv) == 4:
        _print_turn(*sys.argv[1:])
    else:
        sys.exit(__doc__)
