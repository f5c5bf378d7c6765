"""Runs cases against an agent, and records every attempt."""
