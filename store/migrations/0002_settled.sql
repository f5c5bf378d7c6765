-- What settling derives from events. In each table `settled` is the time of the pass that wrote the row.

-- One row a turn, to be read with FINAL. The day is in the key so that a report reads only its own span.
-- A revision can move a turn to another day, and the row that it leaves behind is marked deleted.
CREATE TABLE IF NOT EXISTS turns
(
    agent LowCardinality(String),
    day Date,
    session_id String,
    turn_id String,
    time DateTime64(6, 'UTC'),
    position UInt32,
    content UInt64,
    version LowCardinality(String),
    unit UInt64,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    model LowCardinality(String),
    attributes Map(String, String),
    latency_ms Nullable(Float64),
    cost_usd Nullable(Float64),
    failed Bool,
    handoff Bool,
    reasked Bool,
    copy Bool,
    manual_query Bool,
    thumbs_up Bool,
    thumbs_down Bool,
    correction Bool,
    scores Array(Tuple(name String, value Float64)),
    -- How many events of the other four types found this turn.
    reactions UInt32,
    repeats_earlier Bool,
    -- Those of them that stand, by content.
    attached Array(UInt64),
    settled DateTime64(6, 'UTC'),
    deleted UInt8
)
ENGINE = ReplacingMergeTree(settled, deleted)
ORDER BY (agent, day, session_id, turn_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    merge_selector_base = 10, min_bytes_for_wide_part = 67108864,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- One row a session, under the day of its first turn, to be read with FINAL.
CREATE TABLE IF NOT EXISTS sessions
(
    agent LowCardinality(String),
    day Date,
    session_id String,
    started DateTime64(6, 'UTC'),
    version LowCardinality(String),
    versions Array(LowCardinality(String)),
    user_id String,
    unit UInt64,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    model LowCardinality(String),
    attributes Map(String, String),
    outcome Nullable(Bool),
    completed Bool,
    -- NULL in a scenario where a handoff is the policy.
    handoff Nullable(Bool),
    cost_usd Nullable(Float64),
    reasked Bool,
    copy Bool,
    manual_query Bool,
    thumbs_up Bool,
    thumbs_down Bool,
    correction Bool,
    steps UInt32,
    repeated_calls UInt32,
    call_failed Bool,
    scores Map(String, Float64),
    settled DateTime64(6, 'UTC'),
    deleted UInt8,
    -- As in `events`, so that the review can follow the changes.
    received DateTime64(6, 'UTC') MATERIALIZED now64(6),
    INDEX by_received received TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(settled, deleted)
ORDER BY (agent, day, session_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    merge_selector_base = 10, min_bytes_for_wide_part = 67108864,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- Finds events by something other than their session: a turn id, a user or a score id, hashed into `key`.
CREATE TABLE IF NOT EXISTS links
(
    key UInt64,
    agent LowCardinality(String),
    session_id String,
    turn_id String,
    time DateTime64(6, 'UTC'),
    revision Int64,
    content UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = MergeTree
ORDER BY key
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    merge_selector_base = 10,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0,
    finished_mutations_to_keep = 1;

-- Pairs of turns, by content, in which the later repeats the earlier one's question.
CREATE TABLE IF NOT EXISTS reasks
(
    agent LowCardinality(String),
    session_id String,
    earlier UInt64,
    later UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (agent, session_id, earlier, later)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- Manual queries that follow a turn and share no table with its SQL, both by content.
CREATE TABLE IF NOT EXISTS unrelated_queries
(
    agent LowCardinality(String),
    session_id String,
    turn UInt64,
    query UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (agent, session_id, turn, query)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- The kinds of event and field that each agent has ever sent. Only turns have a version.
CREATE TABLE IF NOT EXISTS seen
(
    agent LowCardinality(String),
    version LowCardinality(String),
    kind LowCardinality(String),
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (agent, version, kind)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The batches that are done. With its size on record, a batch that was seen only in part is pending again.
CREATE TABLE IF NOT EXISTS settled_batches
(
    received DateTime64(6, 'UTC'),
    size UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (received, size)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
