"""Keeps rollouts: comparisons that are evaluated again and again, with a history of every verdict and action."""
