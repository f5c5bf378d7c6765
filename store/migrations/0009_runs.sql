-- Regression runs. Only an erasure changes a row.

-- Each sending of a run, written after its results, which count only once it is here.
-- Of one run's sendings, that of the highest edition stands, then that with the most progress, then the latest.
CREATE TABLE IF NOT EXISTS runs
(
    run_id String,
    sending String,
    -- It rises when a resumed run takes in new or changed cases.
    edition UInt32,
    progress UInt32,
    digest String,
    received DateTime64(6, 'UTC') DEFAULT now64(6),
    -- Both as JSON.
    summary String CODEC(ZSTD),
    body String CODEC(ZSTD)
)
ENGINE = MergeTree
ORDER BY (run_id, sending)
SETTINGS index_granularity = 16, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- One row for each case of a sending.
CREATE TABLE IF NOT EXISTS run_results
(
    run_id String,
    sending String,
    case_id String,
    agent Nullable(String),
    version Nullable(String),
    started_at DateTime64(6, 'UTC'),
    revision String,
    scenario Nullable(String),
    difficulty Nullable(String),
    tags Array(String),
    result LowCardinality(String),
    is_correct Nullable(UInt8),
    passes UInt32,
    failures UInt32,
    steps Nullable(Float64),
    cost Nullable(Float64)
)
ENGINE = MergeTree
ORDER BY (run_id, sending, case_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- For users' own SQL: one row for each case of each run.
CREATE VIEW IF NOT EXISTS eval_result AS
SELECT run_id, case_id, scenario, difficulty, is_correct, steps, cost,
       revision, result, passes, failures, tags, agent, version, started_at
FROM run_results
WHERE sending IN (SELECT argMax(sending, (edition, progress, received, sending)) FROM runs GROUP BY run_id);
