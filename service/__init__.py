"""Wires the other packages together, and exposes them as routes, pages and commands."""
