-- What lists of sessions, trends and explanations need of tools, errors and tokens, so that none of them reads events.

ALTER TABLE turns
    -- These three have an entry for each tool call. The last is empty if no call has a latency.
    ADD COLUMN IF NOT EXISTS tool_names Array(LowCardinality(String)),
    -- The kind of each call's error, or 0 if it did not fail. See `analysis/sessions/error_kinds.py`.
    ADD COLUMN IF NOT EXISTS tool_errors Array(UInt64),
    ADD COLUMN IF NOT EXISTS tool_latencies_ms Array(Nullable(Float64)),
    -- The kind of the turn's own error, or 0.
    ADD COLUMN IF NOT EXISTS error_kind UInt64,
    ADD COLUMN IF NOT EXISTS input_tokens Nullable(UInt32),
    ADD COLUMN IF NOT EXISTS cached_input_tokens Nullable(UInt32),
    ADD COLUMN IF NOT EXISTS output_tokens Nullable(UInt32);

ALTER TABLE sessions
    ADD COLUMN IF NOT EXISTS turn_count UInt32,
    -- Some turn failed.
    ADD COLUMN IF NOT EXISTS failed Bool,
    -- The latency of its slowest turn.
    ADD COLUMN IF NOT EXISTS slowest_ms Nullable(Float64),
    -- These four are sorted, and hold each value once.
    ADD COLUMN IF NOT EXISTS models Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS called_tools Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS failed_tools Array(LowCardinality(String)),
    -- The kinds of its turns' errors and of its tool calls' errors.
    ADD COLUMN IF NOT EXISTS error_kinds Array(UInt64);
