"""What the fork server of `tests.service.forked` imports once, in the order in which a service does."""

import gc
from importlib import import_module

for name in ("service.cli.main", "service.http.server", "service.worker", "streams.kafka.sink"):
    import_module(f"canaryloop.{name}")
for name in ("faust.transport.drivers.aiokafka", "pandas", "scipy.stats", "pytest", "tests.service.forked"):
    import_module(name)
gc.freeze()
