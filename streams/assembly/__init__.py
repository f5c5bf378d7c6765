"""Assembles stored spans into turns."""
