"""Reads a request of OTLP, and reduces each span and log record to a row."""
