"""Finds the reasons for which a comparison cannot be trusted. Each warning's message says what to do."""
