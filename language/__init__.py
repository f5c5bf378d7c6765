"""Reads Chinese and English text with rules, and no model."""
