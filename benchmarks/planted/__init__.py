"""Simulates releases with one planted cause, for `benchmarks.causes`."""
