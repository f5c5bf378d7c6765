from typing import Annotated

from pydantic import ValidationError
from typer import Exit, Option

from canaryloop.errors import CanaryloopError
from canaryloop.service.cli.commands.calls import Service

EXIT_CODES = {"healthy": 0, "warning": 0, "problem": 1, "waiting": 3}


def doctor(
    service: Service,
    agent: Annotated[str | None, Option("--agent", metavar="AGENT", help="Only this agent.")] = None,
    last: Annotated[
        str | None, Option("--last", metavar="DURATION", help="How far to look back, up to 7d. Default: 24h.")
    ] = None,
) -> None:
    """Say what is missing or wrong in what agents send, and how to fix it.

    Exits with 0 if there is no problem, 1 if there is, 3 if no turn has arrived, and 2 on an error.
    """
    from httpx2 import URL

    from canaryloop.analysis.doctor.commands import addressed
    from canaryloop.analysis.doctor.models import Diagnosis
    from canaryloop.service.cli.terminal.doctor import print_diagnosis

    reply = service.get("/v1/doctor", agent=agent, last=last)
    try:
        diagnosis = Diagnosis.model_validate(reply)
    except ValidationError:
        raise CanaryloopError("That is not a reply of this release of canaryloop: check --url.") from None
    # Without any password, since it is shown.
    address = URL(service.settings.url).copy_with(userinfo=b"")
    diagnosis = addressed(diagnosis, str(address), service.config and service.config.resolve())
    if service.as_json:
        print(diagnosis.model_dump_json(ensure_ascii=True))
    else:
        print_diagnosis(diagnosis)
    raise Exit(EXIT_CODES[diagnosis.status])
