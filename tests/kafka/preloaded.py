"""What the fork server of `tests.kafka.processes` imports once, in the order in which a service does."""

from importlib import import_module

from canaryloop.service.heap import share_one_heap

share_one_heap()
for name in ("service.cli.main", "service.http.server", "service.worker", "streams.kafka.sink"):
    import_module(f"canaryloop.{name}")
for name in ("faust.transport.drivers.aiokafka", "pytest", "tests.kafka.processes"):
    import_module(name)
