-- Test environments, such as staging, are left out of reports, rates and the review queue.

-- The attribute as a column, since every report asks for it and reading a map takes many times as long.
ALTER TABLE turns ADD COLUMN IF NOT EXISTS environment LowCardinality(String) DEFAULT attributes['environment'];

ALTER TABLE sessions ADD COLUMN IF NOT EXISTS environment LowCardinality(String) DEFAULT attributes['environment'];

-- Which of each agent's environments the queue was last brought in step with leaving out. Read it with FINAL.
CREATE TABLE IF NOT EXISTS queued_exclusions
(
    agent LowCardinality(String),
    environment String,
    excluded Bool,
    received DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(received)
ORDER BY (agent, environment)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
