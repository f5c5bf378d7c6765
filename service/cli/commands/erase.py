from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from pydantic import ValidationError
from typer import Option

from canaryloop.errors import InputError, file_errors
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.author import By, login_name, with_author
from canaryloop.service.cli.commands.calls import print_json
from canaryloop.service.cli.commands.data_location import DataLocation
from canaryloop.service.cli.commands.flags import given, require_text
from canaryloop.service.cli.console import progress_bar

if TYPE_CHECKING:
    from canaryloop.retention.erasures import Erased, Erasures, Subject
    from canaryloop.retention.service import RetentionService
    from canaryloop.service.cli.remote import Remote

# Within the service's limit on a body.
_REPEATED_AT_ONCE = 2000


def erase(
    location: DataLocation,
    user: Annotated[str | None, Option("--user", metavar="ID", help="Erase this user's sessions so far.")] = None,
    session: Annotated[str | None, Option("--session", metavar="ID", help="Erase this session.")] = None,
    listing: Annotated[bool, Option("--list", help="Erase nothing, and print the erasures so far as JSON.")] = False,
    repeat: Annotated[
        Path | None, Option("--repeat", metavar="FILE", help="Do again what --list printed, after a restore.")
    ] = None,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="Needed if several have the id.")] = None,
    by: By = None,
) -> None:
    """Erase a user or a session, and the text of the cases made from it. This cannot be undone."""
    if [user is not None, session is not None, listing, repeat is not None].count(True) != 1:
        raise InputError("Give one of --user, --session, --list and --repeat.")
    require_text(user, session, agent, by)
    if repeat and (agent or by):
        raise InputError("--repeat does all of the file's erasures as they were, and takes no --agent or --by.")
    listed = _read(repeat) if repeat else None
    with ExitStack() as stack:
        place, retention = _reach(stack, location)
        if listing:
            print_json(retention.erasures(agent).model_dump(mode="json"))
            return
        with progress_bar("Erasing"):
            if listed:
                reply, said = (
                    retention.repeat(listed).model_dump(mode="json"),
                    f"Repeated {counted(len(listed.erasures), 'erasure')} on {place}.",
                )
            else:
                subject: Subject = "session" if user is None else "user"
                name = by if isinstance(retention, _RemoteRetention) else by or login_name()
                erased = retention.erase(subject, user or session or "", agent, name or "")
                reply, said = erased.model_dump(mode="json"), _erased(erased, place)
    location.print(reply, said)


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


def _reach(stack: ExitStack, location: DataLocation) -> tuple[str, "RetentionService | _RemoteRetention"]:
    from canaryloop.retention.service import RetentionService
    from canaryloop.store.opening import open_store

    settings, data_dir = location.settings, location.data_dir
    if data_dir is not None and not settings.engine_dir.is_dir():
        raise InputError(f"There is no data in {data_dir}. Check --data-dir, or give --url for a running service.")
    if store := location.open_store(stack, open_store(settings)):
        return location.store_name, RetentionService(store, settings)
    remote = stack.enter_context(location.connect())
    return remote.address, _RemoteRetention(remote, location.config)


def _read(file: Path) -> "Erasures":
    from canaryloop.retention.erasures import Erasures

    try:
        with file_errors(file, "read"):
            return Erasures.model_validate_json(file.read_bytes())
    except ValidationError as error:
        fault = InputError.from_validation("field", error)
        raise InputError(f"{file} is not what `canaryloop erase --list` prints. {fault}") from None


def _erased(erased: "Erased", place: str) -> str:
    subject, agent, sessions = erased.erasure.subject, erased.erasure.agent, counted(erased.sessions, "session")
    return f"Erased the {subject} of the agent {agent} from {place}, which had {sessions} of it. A replay is kept out."
