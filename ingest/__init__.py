"""Turns files and request bodies into valid rows."""
