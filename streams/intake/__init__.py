"""Takes accepted events to ClickHouse or Kafka, and counts what was refused."""
