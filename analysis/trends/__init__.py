"""Measures each metric, spend and tools over time. These are plain values, with no test."""
