-- The provider of a model, cache writes, reasoning tokens and the latency of tool calls.

ALTER TABLE events
    ADD COLUMN IF NOT EXISTS provider LowCardinality(String),
    -- A part of `input_tokens`.
    ADD COLUMN IF NOT EXISTS cache_write_tokens Nullable(UInt32),
    -- A part of `output_tokens`.
    ADD COLUMN IF NOT EXISTS reasoning_tokens Nullable(UInt32),
    -- The `latency_ms` of each of `tools`, or empty if no call has one. A wider tuple would rewrite all stored calls.
    ADD COLUMN IF NOT EXISTS tool_latencies_ms Array(Nullable(Float64));

-- An event without these fields keeps its hash, so a replay still folds into the stored row.
ALTER TABLE events MODIFY COLUMN content DEFAULT cityHash64(
    type, agent, time, revision, session_id, turn_id, user_id, version, question, answer,
    ifNull(latency_ms, -1), ifNull(cost_usd, -1), model,
    ifNull(input_tokens, -1), ifNull(cached_input_tokens, -1), ifNull(output_tokens, -1),
    tools, tools_sent, isNull(error), ifNull(error, ''), sql, evidence, trace_url, scenario, user_role,
    mapSort(attributes), kind, text, ifNull(completed, false), name, isNull(value), ifNull(value, 0), score_id
) + (ifNull(answered, false) AND answer = '') + if(
    provider = '' AND cache_write_tokens IS NULL AND reasoning_tokens IS NULL AND empty(tool_latencies_ms),
    0,
    cityHash64(
        provider, ifNull(cache_write_tokens, -1), ifNull(reasoning_tokens, -1),
        arrayMap(latency -> ifNull(latency, -1), tool_latencies_ms)
    )
);

ALTER TABLE spans
    ADD COLUMN IF NOT EXISTS provider LowCardinality(String),
    ADD COLUMN IF NOT EXISTS cache_write_tokens Nullable(UInt32),
    ADD COLUMN IF NOT EXISTS reasoning_tokens Nullable(UInt32);

ALTER TABLE spans MODIFY COLUMN content DEFAULT cityHash64(
    trace_id, span_id, start_us, end_us, parent_id, local_parent, kind, agent, service, version, service_version,
    session_id, user_id, scenario, user_role, trace_url, mapSort(attributes), offline, failed, model, response_id,
    ifNull(input_tokens, -1), ifNull(cached_input_tokens, -1), ifNull(output_tokens, -1), ifNull(cost_usd, -1),
    as_root, name, label, isNull(value), ifNull(value, 0), on_scale, only_for,
    question, answer, calls, sql, evidence, error, text
) + if(
    provider = '' AND cache_write_tokens IS NULL AND reasoning_tokens IS NULL,
    0,
    cityHash64(provider, ifNull(cache_write_tokens, -1), ifNull(reasoning_tokens, -1))
);
