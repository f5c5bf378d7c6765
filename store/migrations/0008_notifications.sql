-- The outbox. No row is ever removed, and none holds a channel's address.

-- What each channel is to be told about a subject: one rollout, one period of a budget, or one digest.
-- Two writers that notice the same thing give it the same id, and the first row stands.
CREATE TABLE IF NOT EXISTS notifications
(
    channel LowCardinality(String),
    subject String,
    -- How many rows the subject had before. A later step replaces one that is still unsent.
    step UInt32,
    id String,
    received DateTime64(6, 'UTC') DEFAULT now64(6),
    -- For a rollout, the verdict.
    state LowCardinality(String),
    -- JSON. Empty where the state is only noted, and nothing is sent.
    message String CODEC(ZSTD)
)
ENGINE = MergeTree
ORDER BY (channel, subject, step)
SETTINGS index_granularity = 256, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- An attempt to send a notification has a row from before its request, and one from after it.
CREATE TABLE IF NOT EXISTS deliveries
(
    channel LowCardinality(String),
    notification String,
    attempt UInt32,
    outcome Enum8('begun' = 1, 'failed' = 2, 'sent' = 3, 'abandoned' = 4),
    time DateTime64(6, 'UTC'),
    -- When the next attempt may begin, unless this one is the last.
    retry_at DateTime64(6, 'UTC'),
    error String
)
ENGINE = MergeTree
ORDER BY (channel, notification, attempt)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
