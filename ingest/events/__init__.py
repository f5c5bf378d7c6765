"""Checks the events of a request or a file, and turns them into rows."""
