"""Fills the review queue with failing turns, and ranks its items."""
