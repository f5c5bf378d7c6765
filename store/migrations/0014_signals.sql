-- Pushback, non-answers, and what a report must know of the fields that each version sends.

-- An answer was sent, even an empty one. NULL where the text had expired before this column existed.
ALTER TABLE events ADD COLUMN IF NOT EXISTS answered Nullable(Bool) DEFAULT if(expired, NULL, answer != '');

-- As before, but a turn with an empty answer no longer folds into its twin that has none.
ALTER TABLE events MODIFY COLUMN content DEFAULT cityHash64(
    type, agent, time, revision, session_id, turn_id, user_id, version, question, answer,
    ifNull(latency_ms, -1), ifNull(cost_usd, -1), model,
    ifNull(input_tokens, -1), ifNull(cached_input_tokens, -1), ifNull(output_tokens, -1),
    tools, tools_sent, isNull(error), ifNull(error, ''), sql, evidence, trace_url, scenario, user_role,
    mapSort(attributes), kind, text, ifNull(completed, false), name, isNull(value), ifNull(value, 0), score_id
) + (ifNull(answered, false) AND answer = '');

-- What the rules found in the text of a turn, by its content. Most turns have no row. Read it with FINAL.
CREATE TABLE IF NOT EXISTS text_findings
(
    agent LowCardinality(String),
    session_id String,
    content UInt64,
    -- The question reads as a complaint about an earlier answer.
    complains Bool,
    -- The answer declines, finds nothing or says nothing.
    declines Bool,
    settled DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(settled)
ORDER BY (agent, session_id, content)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 0, cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0;

-- False once the pair has been read again under later rules, and proved to be no re-ask.
ALTER TABLE reasks ADD COLUMN IF NOT EXISTS stands Bool DEFAULT true;

ALTER TABLE turns
    -- The user's next message pushed back on this turn's answer.
    ADD COLUMN IF NOT EXISTS pushback Bool,
    -- This turn's question is such a message.
    ADD COLUMN IF NOT EXISTS complaint Bool,
    ADD COLUMN IF NOT EXISTS non_answer Bool,
    -- The field `error` was sent, false or not.
    ADD COLUMN IF NOT EXISTS error_sent Bool;

ALTER TABLE sessions
    ADD COLUMN IF NOT EXISTS pushback Bool,
    ADD COLUMN IF NOT EXISTS non_answer Bool,
    -- Some turn sent a question, an answer, or the field `tools`.
    ADD COLUMN IF NOT EXISTS asked Bool,
    ADD COLUMN IF NOT EXISTS answered Bool,
    ADD COLUMN IF NOT EXISTS tools_sent Bool,
    -- Some turn sent token counts, and its cost is unknown.
    ADD COLUMN IF NOT EXISTS unpriced Bool,
    -- The known user ids among all revisions of its turns.
    ADD COLUMN IF NOT EXISTS users UInt32,
    -- The bits of `core/signals.py`, so that `completed` is `coalesce(outcome, failure_signs = 0)`.
    -- Until an older row is settled again, the highest bit stands for whichever signs it had.
    ADD COLUMN IF NOT EXISTS failure_signs UInt16 DEFAULT if(completed OR outcome IS NOT NULL, 0, 32768);

-- A batch is done only if the current edition of settling did it. So all history is pending again, and stays so
-- whatever a process of the previous release may still mark during a rolling upgrade.
ALTER TABLE settled_batches ADD COLUMN IF NOT EXISTS edition UInt16;
