-- The parts of tables that were found damaged on disk. Read it with FINAL.
CREATE TABLE IF NOT EXISTS damage
(
    table_name LowCardinality(String),
    -- The name of the part's folder under `detached`.
    part String,
    -- When the part was written. All its rows had been received by then.
    written DateTime64(6, 'UTC'),
    -- NULL where the part could not be opened.
    rows_lost Nullable(UInt64),
    -- The table has been derived again, or someone has accepted the loss.
    resolved Bool,
    recorded DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(recorded)
ORDER BY (table_name, part)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- When a block fails its checksum, ClickHouse tries flipping each of its bits before it gives the error. That takes
-- minutes on a block of the usual megabyte, and seconds on one of this size, which compresses about as well.
-- The setting holds for parts of over 64 MiB or so, which are most of a large table.
ALTER TABLE events MODIFY SETTING max_compress_block_size = 65536;
ALTER TABLE spans MODIFY SETTING max_compress_block_size = 65536;
ALTER TABLE turns MODIFY SETTING max_compress_block_size = 65536;
ALTER TABLE sessions MODIFY SETTING max_compress_block_size = 65536;
