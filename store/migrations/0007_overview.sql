-- The latest overview of all agents, as JSON, so that a scrape or a page reads one row. It is derived, and soon replaced.
CREATE TABLE IF NOT EXISTS overviews
(
    time DateTime64(6, 'UTC'),
    body String
)
ENGINE = ReplacingMergeTree(time)
ORDER BY tuple();
