import json
from typing import Annotated

import typer

from canaryloop.errors import InputError, NotFoundError
from canaryloop.service.cli.app import App
from canaryloop.service.cli.commands.flags import Config, Json
from canaryloop.service.cli.console import tell
from canaryloop.settings import load_settings

notify = App(help="Check the channels that notifications go to.")


@notify.command("test")
def try_channels(
    names: Annotated[list[str] | None, typer.Argument(metavar="[CHANNEL]...", help="Default: all of them.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Send a test message to the channels in the settings, from here and with no retry.

    Exits with 1 if any did not take it.
    """
    from canaryloop.notifications.trial import send_trials

    settings = load_settings(config)
    if not settings.channels:
        raise InputError("No channel is set. Add [channels.NAME], with a kind and a url, to the settings file.")
    # What was typed is not repeated, since it may be an address.
    if set(names or ()) - settings.channels.keys():
        raise NotFoundError(f"There is no such channel in the settings. There are: {', '.join(settings.channels)}.")
    if not settings.public_url:
        tell("Notifications will have no links, since the setting public_url is not set.")
    errors = send_trials(settings, names or list(settings.channels))
    if as_json:
        results = [{"channel": name, "sent": not error, "error": error} for name, error in errors.items()]
        print(json.dumps({"channels": results}))
    else:
        for name, error in errors.items():
            print(f"{name}: failed. {error}" if error else f"{name}: sent.")
    if any(errors.values()):
        raise typer.Exit(1)
