"""The floor for `compare`: embedded ClickHouse loads a file of simulated events into typed columns, and no more.

It imports nothing of canaryloop, and prints the rows loaded and the seconds that the load statement took.
"""

import json
import sys
import time
from tempfile import TemporaryDirectory

from chdb.session import Session

CREATE = """
CREATE TABLE events
(
    type LowCardinality(String), agent LowCardinality(String), time DateTime64(6, 'UTC'),
    session_id String, turn_id String, user_id String, version LowCardinality(String),
    question String, answer String, latency_ms Nullable(Float64), model LowCardinality(String),
    input_tokens Nullable(UInt32), cached_input_tokens Nullable(UInt32), output_tokens Nullable(UInt32),
    tools Array(Tuple(name String, args String, result String, error String)),
    error Nullable(String), sql String, evidence Array(String),
    scenario LowCardinality(String), user_role LowCardinality(String), attributes Map(String, String),
    kind LowCardinality(String), text String, completed Nullable(Bool),
    name LowCardinality(String), value Nullable(Float64)
)
ENGINE = MergeTree
ORDER BY (agent, session_id, turn_id, time)
"""

# A field with no column is an error, so that the floor cannot skip work unnoticed.
LOAD = """
INSERT INTO events
SELECT * FROM file({path:String}, JSONEachRow)
SETTINGS date_time_input_format = 'best_effort', input_format_skip_unknown_fields = 0,
    use_structure_from_insertion_table_in_table_functions = 1
"""


def main(path: str) -> None:
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder, Session(folder) as session:
        session.query(CREATE)
        started = time.perf_counter()
        session.query(LOAD, params={"path": path})
        seconds = time.perf_counter() - started
        rows = int(str(session.query("SELECT count() FROM events", "CSV")))
    print(json.dumps({"rows": rows, "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1])
