"""Compares two runs case by case, and says whether the newer may be released."""
