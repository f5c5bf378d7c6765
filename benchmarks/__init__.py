"""Benchmarks on simulated events. Each runs as `python -m benchmarks.NAME`."""
