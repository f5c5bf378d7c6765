"""Sums up a week of traffic and reviews."""
