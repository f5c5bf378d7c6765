-- The processes that could run the periodic jobs. Nothing here needs to be kept.
CREATE TABLE IF NOT EXISTS heartbeats
(
    process String,
    -- Workers come before front ends, and the older before the newer.
    is_worker Bool,
    started DateTime64(6, 'UTC'),
    gone Bool,
    beat DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(beat)
ORDER BY process
TTL toDateTime(beat) + INTERVAL 1 DAY;
