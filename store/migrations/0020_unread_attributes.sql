-- The names of spans' attributes that are not read though they look like a missing field, for the doctor. No values.
CREATE TABLE IF NOT EXISTS unread_attributes
(
    -- The agent that the span names, or else its service.
    sender String,
    -- A field of `otlp_names`, or 'kind' for an attribute that shows what kind of span has it.
    field LowCardinality(String),
    attribute String,
    -- The kind of the span, or 'other' for a query or a call. If it was dropped, the kind that it seems to be, or empty.
    kind LowCardinality(String),
    -- The span has no known kind, though it looks like an agent's work.
    dropped Bool,
    -- The lowest is the surest guess.
    rank UInt8,
    -- May be a minute behind.
    time DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(time)
ORDER BY (sender, field, attribute, kind, dropped)
TTL toDateTime(time) + INTERVAL 7 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
