"""Reads what the Langfuse SDK sends: observations, which are OpenTelemetry spans, and scores."""
