"""Turns stored events into sessions, metrics and verdicts."""
