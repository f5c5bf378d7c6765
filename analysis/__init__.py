"""From stored events to sessions, metrics and verdicts."""
