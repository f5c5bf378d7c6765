-- Rollouts. Neither table can be derived from events, and no row is ever changed.

-- What was done to the rollouts of a name. Their state is the fold of these rows, in the order of the key.
CREATE TABLE IF NOT EXISTS rollout_actions
(
    name String,
    -- One more than the highest that the writer had read, so that order does not depend on anyone's clock.
    step UInt64,
    received DateTime64(6, 'UTC') DEFAULT now64(6),
    id String,
    -- The id of the action that started the rollout.
    rollout String,
    -- JSON.
    action String CODEC(ZSTD)
)
ENGINE = MergeTree
ORDER BY (name, step, received, id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The evaluations, of which old ones are thinned. The granules are small, since a gate reads only the last row.
CREATE TABLE IF NOT EXISTS rollout_evaluations
(
    rollout String,
    -- One more than that of the last evaluation stored when this one began, so a slow one does not hide a newer one.
    step UInt64,
    time DateTime64(6, 'UTC'),
    -- How long it took to evaluate all the open rollouts, as far as was known then.
    round_seconds Float64,
    verdict LowCardinality(String),
    -- JSON.
    report String CODEC(ZSTD(3))
)
ENGINE = MergeTree
ORDER BY (rollout, step, time)
SETTINGS index_granularity = 64, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
