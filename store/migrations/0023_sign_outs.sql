-- The sign-ins that were ended before their cookies expired, so that a copy of such a cookie is refused.
CREATE TABLE IF NOT EXISTS sign_outs
(
    -- The random id in the cookie, from which no cookie can be made.
    sign_in String,
    expires DateTime('UTC')
)
ENGINE = ReplacingMergeTree
ORDER BY sign_in
-- The extra day is for clocks that disagree.
TTL expires + INTERVAL 1 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
