"""Erasure and retention: all that takes stored rows or their text away."""
