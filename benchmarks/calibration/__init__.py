"""Simulated rollouts, read at every look, to measure how often the verdict is wrong and how soon it comes."""
