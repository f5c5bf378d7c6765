import json
from typing import Annotated

from typer import Option

from canaryloop.errors import NotFoundError
from canaryloop.plurals import counted
from canaryloop.service.cli.commands.data_location import settings_for
from canaryloop.service.cli.commands.flags import Config, DataDir, Json
from canaryloop.service.cli.console import progress_bar, tell


def rebuild(
    data_dir: DataDir = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Have the running service there do it.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Derive sessions again from the raw events and spans.

    Run it after changing prices, handoff tools or anonymous users.
    """
    from canaryloop.analysis.sessions.settling.settle import rebuild as rebuild_sessions
    from canaryloop.service.cli.remote import reach_service
    from canaryloop.store.opening import open_store
    from canaryloop.streams.assembly.assembler import assemble

    settings = settings_for(config, data_dir, url)
    if url is not None:
        with reach_service(settings, on_retry=tell) as remote, progress_bar("Rebuilding"):
            events = remote.rebuild()
    elif settings.clickhouse_url is None and not settings.engine_dir.is_dir():
        raise NotFoundError(
            f"There is no data in {settings.data_dir}. Give --data-dir, or --url for a running service."
        )
    else:
        with open_store(settings) as store, progress_bar("Rebuilding") as progress:
            assemble(store, settings, progress, again=True)
            events = rebuild_sessions(store, settings, progress)
    print(json.dumps({"events": events}) if as_json else f"Rebuilt the sessions of {counted(events, 'event')}.")
