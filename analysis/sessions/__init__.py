"""Derives turns and sessions from stored events, and reads them back."""
