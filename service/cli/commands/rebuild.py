import json
from typing import Annotated

from typer import Option

from canaryloop.errors import NotFoundError
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.data_location import DataLocation
from canaryloop.service.cli.console import progress_bar


def rebuild(
    location: DataLocation,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Go on without the data that a damaged file has lost.")
    ] = False,
) -> None:
    """Derive sessions again from the raw events and spans.

    Run it after changing prices, handoff tools or anonymous users.
    """
    from canaryloop.store.opening import open_store
    from canaryloop.streams.repair import Repairer

    settings = location.settings
    if location.url is not None:
        with location.connect() as remote, progress_bar("Rebuilding"):
            events = remote.rebuild(accept_loss=accept_loss)
    elif settings.clickhouse_url is None and not settings.engine_dir.is_dir():
        raise NotFoundError(
            f"There is no data in {settings.data_dir}. Give --data-dir, or --url for a running service."
        )
    else:
        with open_store(settings) as store, progress_bar("Rebuilding") as progress:
            events = Repairer(store, settings, progress).rebuild(accept_loss=accept_loss)
    print(
        json.dumps({"events": events}) if location.as_json else f"Rebuilt the sessions of {counted(events, 'event')}."
    )
