-- The names that would be a vote's or an outcome's, and under which an agent has sent a value over 1.
-- A 1 under such a name is one star. A name stays here when the scores that showed it are gone.
CREATE TABLE IF NOT EXISTS scales
(
    agent LowCardinality(String),
    -- In lower case, and without spaces, '_', '-' and '.'.
    name String,
    -- The earlier scores of this name have been read again.
    applied UInt8
)
ENGINE = ReplacingMergeTree(applied)
ORDER BY (agent, name)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
