-- Each closed day's points of the trends, and what tells cheaply whether that day's rows have changed since.

-- ClickHouse keeps a projection in step with every insert, merge and mutation. See `analysis/trends/days.py`.
ALTER TABLE turns MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild';

ALTER TABLE turns ADD PROJECTION IF NOT EXISTS by_day
(
    SELECT agent, day, environment, count(), sum(cityHash64(settled)) GROUP BY agent, day, environment
);

ALTER TABLE turns MATERIALIZE PROJECTION by_day SETTINGS mutations_sync = 2;

ALTER TABLE sessions MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild';

ALTER TABLE sessions ADD PROJECTION IF NOT EXISTS by_day
(
    SELECT agent, day, count(), sum(cityHash64(settled)) GROUP BY agent, day
);

ALTER TABLE sessions MATERIALIZE PROJECTION by_day SETTINGS mutations_sync = 2;

-- A row counts only while its `fingerprint` is that of the day's rows, so losing or keeping one changes no result.
CREATE TABLE IF NOT EXISTS trend_days
(
    agent LowCardinality(String),
    -- A metric's key, `spend` or `tools`.
    series String,
    step LowCardinality(String),
    -- The Unix time at which the day begins in `review_time_zone`.
    start Int64,
    fingerprint UInt64,
    -- The day's rows, as JSON.
    body String,
    received DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(received)
ORDER BY (agent, series, step, start)
SETTINGS index_granularity = 64, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;
