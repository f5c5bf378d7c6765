"""Gives the same key to different wordings of one question."""
