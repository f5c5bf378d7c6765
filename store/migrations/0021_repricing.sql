-- Traces are read again under the current rules for cost, and calls without arguments are no repeats.

-- As in `settled_batches`: an insert of spans is done only if the current edition of assembling did it.
ALTER TABLE assembled_batches ADD COLUMN IF NOT EXISTS edition UInt16;

-- The tool calls whose arguments were sent, which alone can be told to repeat each other.
ALTER TABLE sessions ADD COLUMN IF NOT EXISTS calls_with_args UInt32 DEFAULT steps;
