"""Tells channels of changed verdicts, passed budgets and the weekly digest."""
