"""The log of a process that keeps running: our own notices, and the warnings of libraries."""

import logging

_QUIET_SECONDS = 60


def start_log() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_OncePerOutage())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("canaryloop").setLevel(logging.INFO)


class _OncePerOutage(logging.Filter):
    """The clients of Kafka and ClickHouse log each retry. Each of their lines of code is heard once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._heard: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "clickhouse_connect", "urllib3")):
            return True
        line = (record.pathname, record.lineno)
        if abs(record.created - self._heard.get(line, 0)) < _QUIET_SECONDS:
            return False
        self._heard[line] = record.created
        return True
