-- What a turn needs of each OpenTelemetry span or log record. A row folds only into a copy of itself.
CREATE TABLE IF NOT EXISTS spans
(
    -- For an evaluation that names a response, also 'response:' and that id.
    -- For a Langfuse score that names no trace, 'observation:' or 'session:' and that id.
    trace_id String,
    -- For a Langfuse score, 'score:' and its id.
    span_id String,
    start_us Int64,
    -- For a Langfuse score, when it arrived.
    end_us Int64,
    parent_id String,
    -- The exporter says that the parent is in the same process, so it is still to come.
    local_parent Bool,
    -- The exporter says that its trace begins here, since the parent is made up or will not be sent.
    as_root Bool,
    -- A kind of span, 'details' or 'evaluation' for a log record, or empty for a root or a span that only has context.
    kind LowCardinality(String),
    agent LowCardinality(String),
    service LowCardinality(String),
    version LowCardinality(String),
    service_version LowCardinality(String),
    session_id String,
    user_id String,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    trace_url String,
    attributes Map(String, String),
    offline Bool,
    failed Bool,
    model LowCardinality(String),
    response_id String,
    input_tokens Nullable(UInt32),
    cached_input_tokens Nullable(UInt32),
    output_tokens Nullable(UInt32),
    cost_usd Nullable(Float64),
    name LowCardinality(String),
    label String,
    value Nullable(Float64),
    -- The value is neither a yes nor a no, though 1 under this name is taken for a yes.
    on_scale Bool,
    -- The agent of the token that it came with, if that is for one agent. The row then counts for no other.
    only_for LowCardinality(String),

    -- All that may hold an end user's words. Of `calls`, that is `args` and `result`.
    question String,
    answer String,
    calls Array(Tuple(id String, name String, args String, result String)),
    sql String,
    evidence Array(String),
    error String,
    text String,
    -- Retention has emptied those.
    expired Bool,

    content UInt64 DEFAULT cityHash64(
        trace_id, span_id, start_us, end_us, parent_id, local_parent, kind, agent, service, version, service_version,
        session_id, user_id, scenario, user_role, trace_url, mapSort(attributes), offline, failed, model, response_id,
        ifNull(input_tokens, -1), ifNull(cached_input_tokens, -1), ifNull(output_tokens, -1), ifNull(cost_usd, -1),
        as_root, name, label, isNull(value), ifNull(value, 0), on_scale, only_for,
        question, answer, calls, sql, evidence, error, text
    ),
    -- Most rows of no kind belong to no agent, and expire. Those that do belong to one are copied with this set.
    kept Bool,
    received DateTime64(6, 'UTC') MATERIALIZED now64(6),
    INDEX by_received received TYPE minmax GRANULARITY 1,
    INDEX by_span span_id TYPE bloom_filter(0.001) GRANULARITY 4,
    INDEX by_response response_id TYPE bloom_filter(0.001) GRANULARITY 4
)
ENGINE = ReplacingMergeTree(received)
ORDER BY (trace_id, span_id, content, kept)
TTL toDateTime(received) + INTERVAL 7 DAY DELETE WHERE kind = '' AND NOT kept
SETTINGS index_granularity = 512, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- What became of each trace of an agent, to be read with FINAL.
-- The row of an identity that a later span has corrected is marked deleted once its turn is withdrawn.
CREATE TABLE IF NOT EXISTS traces
(
    trace_id String,
    agent LowCardinality(String),
    -- The trace id, where no span names a session.
    session_id String,
    user_id String,
    version LowCardinality(String),
    time DateTime64(6, 'UTC'),
    fate Enum8('turn' = 1, 'waiting' = 2, 'no_agent' = 3, 'no_version' = 4, 'offline' = 5, 'refused' = 6),
    has_session Bool,
    has_root Bool,
    -- It seems to hold several turns, which count as one.
    has_several Bool,
    -- Why it was refused.
    reason String,
    -- Those of its turn, and 0 while it has had none under this identity.
    revision Int64,
    digest UInt32,
    -- When its last span ended, and when the last one came.
    ended DateTime64(6, 'UTC'),
    arrived DateTime64(6, 'UTC'),
    assembled DateTime64(6, 'UTC'),
    deleted UInt8,
    INDEX by_session session_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_arrival arrived TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(assembled, deleted)
ORDER BY (trace_id, agent, session_id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- As `settled_batches`: the inserts of spans whose traces have been assembled.
CREATE TABLE IF NOT EXISTS assembled_batches
(
    received DateTime64(6, 'UTC'),
    size UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (received, size)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- And those whose traces have been looked at again, once the wait for their roots was over.
CREATE TABLE IF NOT EXISTS awaited_batches
(
    received DateTime64(6, 'UTC'),
    size UInt64,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (received, size)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
