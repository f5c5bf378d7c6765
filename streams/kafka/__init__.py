"""The way of events through Kafka. Nothing here is imported unless `kafka_servers` is set."""
