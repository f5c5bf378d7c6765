"""Storage in ClickHouse: connections, migrations, the registry of tables, claims and durable writes."""
