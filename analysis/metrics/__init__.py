"""Declares the metrics, and measures their recent values and the spend of each agent."""
