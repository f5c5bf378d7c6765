"""ClickHouse: the connection, the migrations and durable writes."""
