"""Notifies chat channels and webhooks of changed verdicts, passed budgets and the weekly digest."""
