-- Every accepted event, as it came. All else can be rebuilt from this table.
-- A row folds only into a copy of itself, so the events that lost to a later revision stay.
-- Young parts are merged about ten at a time, not five, so that a row is rewritten less often. Parts of up to 64 MiB
-- keep their columns in one file, which spares a hundred files to write and sync.
CREATE TABLE IF NOT EXISTS events
(
    type Enum8('turn' = 1, 'feedback' = 2, 'signal' = 3, 'outcome' = 4, 'score' = 5),
    agent LowCardinality(String),
    time DateTime64(6, 'UTC'),
    revision Int64,
    session_id String,
    turn_id String,
    user_id String,

    version LowCardinality(String),
    question String,
    answer String,
    latency_ms Nullable(Float64),
    cost_usd Nullable(Float64),
    model LowCardinality(String),
    input_tokens Nullable(UInt32),
    cached_input_tokens Nullable(UInt32),
    output_tokens Nullable(UInt32),
    tools Array(Tuple(name String, args String, result String, error String)),
    -- An array cannot be NULL, and "no calls" differs from "calls are not reported".
    tools_sent Bool,
    -- NULL where the field was not sent, empty where it said that nothing failed.
    error Nullable(String),
    sql String,
    evidence Array(String),
    trace_url String,
    scenario LowCardinality(String),
    user_role LowCardinality(String),
    attributes Map(String, String),

    kind LowCardinality(String),
    text String,
    completed Nullable(Bool),
    name LowCardinality(String),
    value Nullable(Float64),
    score_id String,

    -- What settling needs to know of the text, in a form that does not depend on keeping it.
    asked Bool DEFAULT question != '',
    failed Bool DEFAULT ifNull(error, '') != '',
    calls Array(UInt64) DEFAULT arrayMap(tool -> cityHash64(tool.name, tool.args), tools),
    call_failed Bool DEFAULT arrayExists(tool -> tool.error != '', tools),
    -- Names the event, and breaks ties between two events of one identity.
    content UInt64 DEFAULT cityHash64(
        type, agent, time, revision, session_id, turn_id, user_id, version, question, answer,
        ifNull(latency_ms, -1), ifNull(cost_usd, -1), model,
        ifNull(input_tokens, -1), ifNull(cached_input_tokens, -1), ifNull(output_tokens, -1),
        tools, tools_sent, isNull(error), ifNull(error, ''), sql, evidence, trace_url, scenario, user_role,
        mapSort(attributes), kind, text, ifNull(completed, false), name, isNull(value), ifNull(value, 0), score_id
    ),
    -- Retention has emptied its text.
    expired Bool,
    -- The rows of one insert share this, which makes them a batch that is settled as a whole.
    received DateTime64(6, 'UTC') MATERIALIZED now64(6),
    INDEX by_received received TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(received)
ORDER BY (agent, session_id, turn_id, time, content)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1, merge_selector_base = 10, min_bytes_for_wide_part = 67108864,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0,
    finished_mutations_to_keep = 1;
