"""OpenTelemetry: spans are reduced to rows as they come, and the rows of a trace become a turn later."""
