-- Erasure and retention. No table here holds an end user's id or words: a `key` is a hash of `store/tombstones.py`.
-- In the earlier migrations, `old_parts_lifetime` and `cleanup_delay_period` make the tables that do hold them give up
-- the files of removed rows within a second, not minutes. That is safe because new parts are synced first.

-- Each erasure that was asked for.
CREATE TABLE IF NOT EXISTS erasures
(
    time DateTime64(6, 'UTC'),
    agent String,
    subject Enum8('user' = 1, 'session' = 2),
    key UInt64,
    until DateTime64(6, 'UTC'),
    erased_by String
)
ENGINE = MergeTree
ORDER BY time
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What must not be stored again.
CREATE TABLE IF NOT EXISTS tombstones
(
    key UInt64,
    -- For a user, the time of the last event that is covered. All others cover any time, and leave this at 1970.
    until DateTime64(6, 'UTC'),
    -- A sweep must follow. It is false in those that a sweep has found itself.
    needs_sweep Bool,
    written DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = MergeTree
ORDER BY key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The finished sweeps, and how many tombstones with `needs_sweep` there were when each began.
CREATE TABLE IF NOT EXISTS sweeps
(
    began DateTime64(6, 'UTC'),
    tombstones UInt64
)
ENGINE = MergeTree
ORDER BY began
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What a removal is to take out of the other tables. Its rows go last, so that it can be finished after a crash.
CREATE TABLE IF NOT EXISTS marks
(
    -- When it began, in microseconds.
    removal Int64,
    cause Enum8('erasure' = 1, 'numbers' = 2),
    key UInt64
)
ENGINE = MergeTree
ORDER BY (removal, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The expired sessions that a review or a case may quote, so that an erasure can still find those.
CREATE TABLE IF NOT EXISTS origins
(
    agent LowCardinality(String),
    session UInt64,
    user UInt64,
    started DateTime64(6, 'UTC'),
    -- As in `failures`.
    wordings Array(UInt64)
)
ENGINE = MergeTree
ORDER BY session
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The time of each version's latest turn whose numbers have expired.
CREATE TABLE IF NOT EXISTS expiries
(
    agent LowCardinality(String),
    version LowCardinality(String),
    until SimpleAggregateFunction(max, DateTime64(6, 'UTC'))
)
ENGINE = AggregatingMergeTree
ORDER BY (agent, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
