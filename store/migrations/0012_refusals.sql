-- How many events were refused, by minute. It holds no refused value, since those may be end users' words.
CREATE TABLE IF NOT EXISTS refusals
(
    minute DateTime('UTC'),
    -- Empty where it could not be told.
    agent String,
    route LowCardinality(String),
    code LowCardinality(String),
    -- One of our own names, or empty.
    field LowCardinality(String),
    count UInt64
)
ENGINE = SummingMergeTree(count)
ORDER BY (minute, agent, route, code, field)
TTL minute + INTERVAL 7 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The routes that each agent has used, so that advice can be worded for them. `time` may be minutes behind.
CREATE TABLE IF NOT EXISTS senders
(
    agent String,
    route LowCardinality(String),
    time DateTime('UTC')
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (agent, route)
TTL time + INTERVAL 7 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The agents and versions that the services have taken, for the limits on how many there are.
CREATE TABLE IF NOT EXISTS roster
(
    agent String,
    -- Empty for an event that is no turn.
    version String,
    -- May be an hour behind.
    heard DateTime('UTC')
)
ENGINE = ReplacingMergeTree(heard)
ORDER BY (agent, version)
TTL heard + INTERVAL 7 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
