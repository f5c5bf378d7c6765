"""Forecasts how many users and days a verdict needs, before a rollout starts."""
