"""The topics of events and of dead letters, which are created when missing and otherwise left as they are."""

import logging
from contextlib import suppress
from typing import Any

from kafka.errors import TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from canaryloop.settings import Settings

_log = logging.getLogger(__name__)

# What Kafka puts around a record's value, with room for text that compression makes longer.
_FRAMING_BYTES = 48_000
_USUAL_LARGEST_BYTES = 1_000_000


def dead_letter_topic(settings: Settings) -> str:
    return f"{settings.kafka_topic}-dead"


def largest_batch_bytes(settings: Settings) -> int:
    return max(settings.kafka_event_bytes, _USUAL_LARGEST_BYTES) + _FRAMING_BYTES


def ensure_topics(admin: Any, settings: Settings) -> dict[str, list[int]]:
    """Create the missing topics, and return the partitions of both. Existing ones need no privilege to create."""
    wanted = {
        settings.kafka_topic: (settings.kafka_partitions, settings.kafka_retention_hours),
        dead_letter_topic(settings): (1, settings.kafka_dead_letter_hours),
    }
    partitions = {}
    for topic in admin.describe_topics(list(wanted)):
        name = topic["name"]
        if topic["error_code"] == UnknownTopicOrPartitionError.errno:
            _create(admin, settings, name, *wanted[name])
            (topic,) = admin.describe_topics([name])
        if topic["error_code"]:
            raise for_code(topic["error_code"])(name)
        partitions[name] = sorted(partition["partition_index"] for partition in topic["partitions"])
    return partitions


def _create(admin: Any, settings: Settings, name: str, partitions: int, retention_hours: int) -> None:
    replicas = settings.kafka_replicas or min(3, len(admin.describe_cluster()["brokers"]))
    configs = {
        "cleanup.policy": "delete",
        "retention.ms": retention_hours * 3_600_000,
        # Retention and lag must go by when a record came, whatever time its producer put on it.
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": largest_batch_bytes(settings),
        "min.insync.replicas": 2 if replicas >= 3 else 1,
    }
    topic = {
        "num_partitions": partitions,
        "replication_factor": replicas,
        "configs": {key: str(value) for key, value in configs.items()},
    }
    with suppress(TopicAlreadyExistsError):
        admin.create_topics({name: topic})
        _log.info("Created the topic %s, with partitions: %d and replicas: %d.", name, partitions, replicas)
    admin.wait_for_topics([name])
