-- The review queue. The tables up to `items` are derived from settled sessions, and the rest hold what people did.

-- One row for each failing turn of a mature session, under the group of its question. Read it with FINAL.
CREATE TABLE IF NOT EXISTS failures
(
    group_id String,
    session_id String,
    turn_id String,
    agent LowCardinality(String),
    time DateTime64(6, 'UTC'),
    version LowCardinality(String),
    unit UInt64,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    question String,
    -- Names the question for splits and erasures, also once it has expired.
    wording UInt64 DEFAULT cityHash64('wording', question),
    reasons Array(LowCardinality(String)),
    -- The ISO week that a session was drawn for at random, and empty for a real failure.
    sample_week LowCardinality(String),
    settled DateTime64(6, 'UTC'),
    deleted UInt8
)
ENGINE = ReplacingMergeTree(settled, deleted)
ORDER BY (group_id, session_id, turn_id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- Where a session has ever had a row in `failures`, so that the row can be withdrawn.
CREATE TABLE IF NOT EXISTS failure_links
(
    agent LowCardinality(String),
    session_id String,
    turn_id String,
    group_id String
)
ENGINE = ReplacingMergeTree
ORDER BY (agent, session_id, turn_id, group_id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- When each version first served, which says which of two is the later.
CREATE TABLE IF NOT EXISTS debuts
(
    agent LowCardinality(String),
    version LowCardinality(String),
    debut SimpleAggregateFunction(min, DateTime64(6, 'UTC'))
)
ENGINE = AggregatingMergeTree
ORDER BY (agent, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The writes to `sessions` that the queue has taken in.
CREATE TABLE IF NOT EXISTS queued_batches
(
    received DateTime64(6, 'UTC'),
    size UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (received, size)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Sessions that began up to the latest of these times have been taken in as mature.
CREATE TABLE IF NOT EXISTS queued_until
(
    started DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(started)
ORDER BY tuple()
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- One row for each group of failures, or part split off one. A size of zero means withdrawn. Read it with FINAL.
CREATE TABLE IF NOT EXISTS items
(
    id String,
    group_id String,
    agent LowCardinality(String),
    session_id String,
    turn_id String,
    version LowCardinality(String),
    question String,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    reasons Array(LowCardinality(String)),
    severity Float32,
    size UInt32,
    users UInt32,
    versions Array(LowCardinality(String)),
    scenarios Array(LowCardinality(String)),
    latest_version LowCardinality(String),
    first_seen DateTime64(6, 'UTC'),
    last_seen DateTime64(6, 'UTC'),
    wordings Array(Tuple(text String, count UInt32)),
    sample_week LowCardinality(String),
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY id
SETTINGS index_granularity = 64, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- A wording, or a session, that a reviewer took out of its group's item into another. Both are hashed. The latest wins.
CREATE TABLE IF NOT EXISTS splits
(
    group_id String,
    member UInt64,
    item String,
    reviewer String,
    time DateTime64(6, 'UTC')
)
ENGINE = MergeTree
ORDER BY (group_id, member)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Every review, with its item as it then stood. A reviewer's last step in a round of an item is the one that stands.
-- A new round begins when a decided item opens again.
CREATE TABLE IF NOT EXISTS reviews
(
    item String,
    round UInt32,
    reviewer String,
    step UInt32,
    id String,
    time DateTime64(6, 'UTC'),
    decision Enum8('confirmed' = 1, 'dismissed' = 2, 'unsure' = 3, 'undone' = 4),
    cause LowCardinality(String),
    -- What the reviewer sent, as JSON.
    request String,
    -- The case that the review makes, as JSON, or empty.
    promoted String,
    agent LowCardinality(String),
    session_id String,
    turn_id String,
    version LowCardinality(String),
    versions Array(LowCardinality(String)),
    reasons Array(LowCardinality(String)),
    size UInt32
)
ENGINE = MergeTree
ORDER BY (item, round, reviewer, step)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- How many rows an item had in `reviews` when its case was last found to be in step with them.
CREATE TABLE IF NOT EXISTS promotions
(
    item String,
    steps UInt64
)
ENGINE = ReplacingMergeTree(steps)
ORDER BY item
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Which item a reviewer is looking at, and which they have skipped. Losing these costs nothing.
CREATE TABLE IF NOT EXISTS leases
(
    time DateTime64(6, 'UTC'),
    reviewer String,
    item String,
    skipped Bool,
    received DateTime64(6, 'UTC') MATERIALIZED now64(6)
)
ENGINE = MergeTree
ORDER BY time
TTL toDateTime(received) + INTERVAL 8 DAY;

-- Who is about to change reviews, cases or leases. A claim stands until it is released or lapses.
CREATE TABLE IF NOT EXISTS claims
(
    subject LowCardinality(String),
    id String,
    released Bool,
    received DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = MergeTree
ORDER BY (subject, received)
TTL toDateTime(received) + INTERVAL 1 DAY;
