"""Recognises messages in which a user says that an answer was wrong."""
