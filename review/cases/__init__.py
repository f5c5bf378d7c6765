"""The case set: regression cases, and every revision of each."""
