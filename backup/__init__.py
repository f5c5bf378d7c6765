"""Writes a backup of all stored data, and restores one."""
