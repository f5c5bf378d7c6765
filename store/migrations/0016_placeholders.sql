-- Placeholder session ids, and ids that several conversations share.

-- The session id as it was sent, where that was a placeholder and `session_id` has replaced it.
ALTER TABLE events ADD COLUMN IF NOT EXISTS placeholder LowCardinality(String);

-- The distinct pairs of turn id and time among all revisions of its turns. Turns that share an id replace each other.
ALTER TABLE sessions ADD COLUMN IF NOT EXISTS turns_sent UInt32;
