"""Reads files of events, and other tools' exports, into records."""
