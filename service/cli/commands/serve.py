from canaryloop.service.cli.commands.flags import Config, DataDir, Host, Kafka, Port
from canaryloop.settings import load_settings


def serve(
    data_dir: DataDir = None, host: Host = None, port: Port = None, kafka: Kafka = None, config: Config = None
) -> None:
    """Take live events and serve reports, until Ctrl-C or SIGTERM."""

    from canaryloop.service.http.access.sites import require_tokens
    from canaryloop.service.http.server import run_service
    from canaryloop.store.opening import open_store

    settings = load_settings(config, data_dir=data_dir, host=host, port=port, kafka_servers=kafka)
    require_tokens(settings)
    # A front end takes events while ClickHouse is away.
    with open_store(settings, patient=bool(settings.kafka_servers)) as store:
        run_service(store, settings, on_ready=lambda url: print(f"canaryloop is serving at {url}", flush=True))
