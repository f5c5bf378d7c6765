-- The case set. It cannot be derived from events, and only an erasure changes a row.

-- Every change to a case, with the whole case as it then stood. The highest revision stands.
CREATE TABLE IF NOT EXISTS case_revisions
(
    case_id String,
    revision UInt32,
    received DateTime64(6, 'UTC') DEFAULT now64(6),
    agent LowCardinality(String),
    -- The case, as JSON.
    body String CODEC(ZSTD),
    revised_at DateTime64(6, 'UTC'),
    revised_by String,
    note String,
    retired Bool
)
ENGINE = MergeTree
ORDER BY (case_id, revision, received)
SETTINGS index_granularity = 256, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;
