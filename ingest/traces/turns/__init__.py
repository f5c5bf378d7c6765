"""Builds a turn from the stored rows of one trace."""
