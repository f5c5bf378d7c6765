from typing import Annotated

from typer import Option

from canaryloop.errors import InputError
from canaryloop.service.cli.commands.flags import Config, Host, Kafka
from canaryloop.settings import load_settings


def worker(
    kafka: Kafka = None,
    host: Host = None,
    port: Annotated[
        int | None, Option("--port", metavar="PORT", help="The port for probes and /metrics. Default: none.")
    ] = None,
    config: Config = None,
) -> None:
    """Store and settle the events in Kafka, until Ctrl-C or SIGTERM. Run it under something that restarts it."""

    from canaryloop.service.http.access.sites import require_tokens

    settings = load_settings(config, kafka_servers=kafka, host=host, worker_port=port)
    if not settings.kafka_servers:
        raise InputError("A worker reads from Kafka: give --kafka, or set kafka_servers. Without Kafka, run `serve`.")
    if settings.worker_port is not None:
        require_tokens(settings)

    from canaryloop.service.worker import run_worker
    from canaryloop.store.opening import open_store

    def announce(url: str | None) -> None:
        probes = f", with its probes at {url}" if url else ""
        print(f"canaryloop is working on the topic {settings.kafka_topic}{probes}", flush=True)

    with open_store(settings, patient=True) as store:
        run_worker(store, settings, announce)
