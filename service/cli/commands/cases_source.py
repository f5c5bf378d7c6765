"""Cases from where `--cases` points: a file, or the service."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from canaryloop.errors import InputError
from canaryloop.review.cases.files import read_case_file
from canaryloop.review.cases.models import Case, make_case
from canaryloop.service.cli.commands.calls import call_service
from canaryloop.service.cli.commands.flags import Config, given
from canaryloop.service.cli.console import tell


def service_in(source: str) -> tuple[str, dict[str, str]] | None:
    """The service's address and the query, from its address alone or that of /v1/cases. None for a file."""
    if not re.match(r"https?://", source, re.IGNORECASE):
        return None
    address, _, query = source.partition("?")
    parameters = {name: value for name, value in parse_qsl(query) if name != "format"}
    return address.rstrip("/").removesuffix("/v1/cases"), parameters


def load_cases(source: str, agent: str | None, config: Config) -> list[Case]:
    """With the drafts, and without the service's retired cases. `agent` is that of a file's records that name none."""
    if service := service_in(source):
        return fetch_cases(config, service[0], {"status": "active,draft"} | service[1] | given(agent=agent))
    return read_case_file(Path(source), agent, tell)


def fetch_cases(config: Config, url: str | None, query: dict[str, Any]) -> list[Case]:
    """From one JSON object, which cannot be cut off unnoticed as lines could."""
    reply = call_service(config, url, "GET", "/v1/case-list", params=query)
    if "cases" not in reply:
        raise InputError("That is not a reply of canaryloop: check --url.")
    return [make_case(each["case"]) for each in reply["cases"]]
