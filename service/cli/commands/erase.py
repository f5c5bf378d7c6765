from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Option

from canaryloop.errors import InputError
from canaryloop.plurals import counted
from canaryloop.service.cli.commands.author import By, login_name, with_author
from canaryloop.service.cli.commands.calls import print_json
from canaryloop.service.cli.commands.data_location import describe_location, open_local_store, settings_for
from canaryloop.service.cli.commands.flags import Config, DataDir, Json, given, require_text
from canaryloop.service.cli.console import printable, progress_bar, tell

if TYPE_CHECKING:
    from canaryloop.retention.erasures import Erased, Erasures, Subject
    from canaryloop.retention.service import RetentionService
    from canaryloop.service.cli.remote import Remote
    from canaryloop.settings import Settings

# Within the service's limit on a body.
_REPEATED_AT_ONCE = 2000


def erase(
    user: Annotated[str | None, Option("--user", metavar="ID", help="Erase this user's sessions so far.")] = None,
    session: Annotated[str | None, Option("--session", metavar="ID", help="Erase this session.")] = None,
    listing: Annotated[bool, Option("--list", help="Erase nothing, and print the erasures so far as JSON.")] = False,
    repeat: Annotated[
        Path | None, Option("--repeat", metavar="FILE", help="Do again what --list printed, after a restore.")
    ] = None,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="Needed if several have the id.")] = None,
    by: By = None,
    data_dir: DataDir = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Have the running service there do it.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Erase a user or a session, and the text of the cases made from it. This cannot be undone."""
    if [user is not None, session is not None, listing, repeat is not None].count(True) != 1:
        raise InputError("Give one of --user, --session, --list and --repeat.")
    require_text(user, session, agent, by)
    if repeat and (agent or by):
        raise InputError("--repeat does all of the file's erasures as they were, and takes no --agent or --by.")
    settings, listed = settings_for(config, data_dir, url), _read(repeat) if repeat else None
    with ExitStack() as stack:
        place, retention = _reach(stack, settings, data_dir, url, config)
        if listing:
            print_json(retention.erasures(agent).model_dump(mode="json"))
            return
        with progress_bar("Erasing"):
            if listed:
                reply, said = retention.repeat(listed).model_dump(mode="json"), _repeated(listed, place)
            else:
                subject: Subject = "session" if user is None else "user"
                name = by if isinstance(retention, _RemoteRetention) else by or login_name()
                erased = retention.erase(subject, user or session or "", agent, name or "")
                reply, said = erased.model_dump(mode="json"), _erased(erased, place)
    if as_json:
        print_json(reply)
    else:
        print(printable(said))


class _RemoteRetention:
    """Offers the methods of `RetentionService` by calling a running service."""

    def __init__(self, remote: "Remote", config: Path | None) -> None:
        self._remote, self._config = remote, config

    def erase(self, subject: "Subject", name: str, agent: str | None, by: str) -> "Erased":
        from canaryloop.retention.erasures import Erased

        # A dot too, or `..` would be taken for a step in the path.
        path = f"/v1/{subject}s/{quote(name, safe='').replace('.', '%2E')}"
        asked = with_author(self._config, by or None, agent=agent)
        return Erased.model_validate(self._remote.call("DELETE", path, params=asked, slow=True))

    def erasures(self, agent: str | None) -> "Erasures":
        from canaryloop.retention.erasures import Erasures

        return Erasures.model_validate(self._remote.call("GET", "/v1/erasures", params=given(agent=agent)))

    def repeat(self, listed: "Erasures") -> "Erasures":
        erasures = listed.model_dump(mode="json")["erasures"]
        for start in range(0, len(erasures), _REPEATED_AT_ONCE):
            some = erasures[start : start + _REPEATED_AT_ONCE]
            self._remote.call("POST", "/v1/erasures", json={"erasures": some}, slow=True)
        return self.erasures(None)


def _reach(
    stack: ExitStack, settings: "Settings", data_dir: Path | None, url: str | None, config: Path | None
) -> tuple[str, "RetentionService | _RemoteRetention"]:
    from canaryloop.retention.service import RetentionService
    from canaryloop.service.cli.remote import reach_service
    from canaryloop.store.opening import open_store

    if data_dir is not None and not settings.engine_dir.is_dir():
        raise InputError(f"There is no data in {data_dir}. Check --data-dir, or give --url for a running service.")
    if store := open_local_store(stack, settings, data_dir, url, open_store(settings)):
        return describe_location(settings), RetentionService(store, settings)
    remote = stack.enter_context(reach_service(settings, on_retry=tell))
    return remote.address, _RemoteRetention(remote, config)


def _read(file: Path) -> "Erasures":
    from pydantic import ValidationError

    from canaryloop.retention.erasures import Erasures

    try:
        return Erasures.model_validate_json(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        fault = InputError.from_validation("field", error)
        raise InputError(f"{file} is not what `canaryloop erase --list` prints. {fault}") from None


def _erased(erased: "Erased", place: str) -> str:
    subject, agent, sessions = erased.erasure.subject, erased.erasure.agent, counted(erased.sessions, "session")
    return f"Erased the {subject} of the agent {agent} from {place}, which had {sessions} of it. A replay is kept out."


def _repeated(listed: "Erasures", place: str) -> str:
    return f"Repeated {counted(len(listed.erasures), 'erasure')} on {place}."
