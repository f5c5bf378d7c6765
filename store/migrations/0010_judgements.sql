-- The live sessions that were drawn for the judge, and how far each has got. Read it with FINAL.
-- A day has no more places than the cap, so two writers that draw at once cannot pass it.
CREATE TABLE IF NOT EXISTS judgements
(
    day Date,
    place UInt32,
    -- The draw was among the sessions that started up to this time, and after that of the draw before.
    until DateTime64(6, 'UTC'),
    agent LowCardinality(String),
    session_id String,
    version LowCardinality(String),
    state Enum8('drawn' = 1, 'begun' = 2, 'not_judged' = 3, 'judged' = 4),
    cost_usd Nullable(Float64),
    step UInt8 MATERIALIZED toUInt8(state),
    received DateTime64(6, 'UTC') MATERIALIZED now64(6)
)
ENGINE = ReplacingMergeTree(step)
ORDER BY (day, place)
TTL toDateTime(received) + INTERVAL 35 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;
