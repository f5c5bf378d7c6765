-- Open rollouts that began with the five default guards of format 13 get the signs of failure as guards too.
ALTER TABLE rollout_actions
UPDATE action = replaceOne(
    action,
    '"guards":["completion","handoff","cost","latency_p95","error"',
    '"guards":["completion","handoff","cost","latency_p95","error","thumbs_down","correction","reask","manual_query",'
        || '"pushback","non_answer","tool_error","declared_completion","approval"'
)
WHERE JSONExtractString(action, 'action') = 'start'
    AND NOT has(JSONExtract(action, 'rules', 'guards', 'Array(String)'), 'approval')
    AND (name, step) IN (
        SELECT name, max(step) FROM rollout_actions WHERE JSONExtractString(action, 'action') = 'start' GROUP BY name
    )
    AND rollout NOT IN (SELECT rollout FROM rollout_actions WHERE JSONExtractString(action, 'action') = 'close')
SETTINGS mutations_sync = 2;
