"""Carries accepted events to ClickHouse, directly or through Kafka, and schedules the periodic jobs."""
