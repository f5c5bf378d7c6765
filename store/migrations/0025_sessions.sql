-- What lists of sessions need to search text, and the turns that people send to the review.

-- The time of a session's last turn, which says on which days to look for its text.
ALTER TABLE sessions ADD COLUMN IF NOT EXISTS last_turn_time DateTime64(6, 'UTC') DEFAULT started;

-- A copy of the question and answer of every revision of a turn, in the order of days. `events` is in the order of
-- session ids, so a search of one week would read the text of all history there.
CREATE TABLE IF NOT EXISTS texts
(
    agent LowCardinality(String),
    day Date,
    session_id String,
    turn_id String,
    content UInt64,
    time DateTime64(6, 'UTC'),
    question String,
    answer String,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (agent, day, session_id, content)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    merge_selector_base = 10, min_bytes_for_wide_part = 67108864,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0,
    finished_mutations_to_keep = 1;

-- The turns that someone sent to the review by hand. The queue derives an item from each.
CREATE TABLE IF NOT EXISTS sent_turns
(
    agent LowCardinality(String),
    session_id String,
    turn_id String,
    reviewer String,
    time DateTime64(6, 'UTC')
)
ENGINE = MergeTree
ORDER BY (agent, session_id, turn_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;
