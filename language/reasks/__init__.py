"""Recognises a question that repeats the one before it."""
