"""Finds the parts of tables that are damaged on disk, sets them aside, and keeps a record of each."""
