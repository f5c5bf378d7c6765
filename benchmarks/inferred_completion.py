"""Measures how often inferred completion agrees with a log's declared outcomes.

Usage: python -m benchmarks.inferred_completion EVENTS.jsonl
"""

import json
import sys
from collections import Counter
from pathlib import Path

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.store.opening import scratch_store


def agreement(store: Store, path: Path) -> Counter[tuple[bool, bool]]:
    """Sessions by (declared, inferred). `store` must be empty."""
    events = [json.loads(line) for line in path.read_bytes().splitlines()]
    declared = {event["session_id"]: event["completed"] for event in events if event["type"] == "outcome"}
    insert_events(store, check_events((event for event in events if event["type"] != "outcome"), utc_now()).rows)
    settle(store, Settings())
    with store.connection() as connection:
        inferred = connection.rows("SELECT session_id, completed FROM sessions FINAL")
    return Counter((declared[session], completed) for session, completed in inferred if session in declared)


if __name__ == "__main__":
    with scratch_store() as scratch:
        counts = agreement(scratch, Path(sys.argv[1]))
    for (was, guessed), count in sorted(counts.items()):
        print(f"declared {was!s:5}  inferred {guessed!s:5}  {count}")
    print(f"agreement {(counts[True, True] + counts[False, False]) / counts.total():.1%}")
