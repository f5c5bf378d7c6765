"""Finds personal values in a text, and replaces them."""
