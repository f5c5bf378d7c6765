"""Rollouts: a comparison that is evaluated again and again, and remembered."""
