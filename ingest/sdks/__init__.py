"""Reads what other tools' SDKs send in their own formats."""
