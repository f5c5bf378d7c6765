"""Turns stored events into settled turns and sessions."""
