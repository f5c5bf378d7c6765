"""Sets up the log of a long-running process, with canaryloop's own notices and the warnings of libraries."""

import logging

_QUIET_SECONDS = 60


def start_log() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_OncePerOutage())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("canaryloop").setLevel(logging.INFO)


class _OncePerOutage(logging.Filter):
    """Passes each log statement of the Kafka and ClickHouse clients once a minute, since they log every retry."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "clickhouse_connect", "urllib3")):
            return True
        line = (record.pathname, record.lineno)
        if abs(record.created - self._last_logged.get(line, 0)) < _QUIET_SECONDS:
            return False
        self._last_logged[line] = record.created
        return True
