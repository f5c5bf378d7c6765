"""The dashboards' source. `make dashboards` writes them as JSON."""
