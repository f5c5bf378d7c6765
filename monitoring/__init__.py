"""Declares the Prometheus metrics, and measures the overview of all agents that feeds them."""
