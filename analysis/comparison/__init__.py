"""Compares a canary with its control, from reading their samples to the verdict."""
