"""Simulated agents and their users, for the demo, the example file and the benchmarks."""
