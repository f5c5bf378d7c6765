-- Hashes of a turn's texts, which outlast them: its question, to find another version's answer to it, and its errors.

-- The case of Latin letters and the marks around a question do not count. A question as short as "yes" has no key,
-- since it means nothing alone.
ALTER TABLE events ADD COLUMN IF NOT EXISTS question_key UInt64 DEFAULT if(
    length(question) < 12,
    0,
    cityHash64(lower(trim(BOTH ' \t\r\n?!.' FROM replaceAll(replaceAll(question, '？', '?'), '。', '.'))))
);

ALTER TABLE turns ADD COLUMN IF NOT EXISTS question_key UInt64;

-- The kind of each tool call's error, and last that of the turn's own. A test holds this equal to `error_kinds.py`.
ALTER TABLE events ADD COLUMN IF NOT EXISTS error_kinds Array(UInt64) DEFAULT arrayMap(
    message -> if(message = '', 0, cityHash64(replaceRegexpAll(
        substringUTF8(message, 1, 300),
        '\\[[a-z_]+_[a-z]{12}\\]|\\B\'[^\']*\'\\B|“[^”]*”|「[^」]*」|`[^`]*`|[A-Za-z_-]*[0-9](?:[A-Za-z0-9_.:,-]*[A-Za-z0-9])?',
        '#'
    ))),
    arrayPushBack(arrayMap(tool -> tool.error, tools), ifNull(error, ''))
);
