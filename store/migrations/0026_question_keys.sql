-- Finds the turns that were asked the same question, so that two versions' answers to it can stand side by side.

-- The case of Latin letters and the marks around a question do not count. A question as short as "yes" has no key,
-- since it means nothing alone.
ALTER TABLE events ADD COLUMN IF NOT EXISTS question_key UInt64 DEFAULT if(
    length(question) < 12,
    0,
    cityHash64(lower(trim(BOTH ' \t\r\n?!.' FROM replaceAll(replaceAll(question, '？', '?'), '。', '.'))))
);

ALTER TABLE turns ADD COLUMN IF NOT EXISTS question_key UInt64;
