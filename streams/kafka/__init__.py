"""Carries events through Kafka, from front ends to workers. Nothing here is imported unless `kafka_servers` is set."""
