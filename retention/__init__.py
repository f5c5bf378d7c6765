"""Erasure and retention: everything that removes stored rows or their text."""
