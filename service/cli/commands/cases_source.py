"""Loads cases from the file or the service that `--cases` names."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from canaryloop.errors import InputError
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.files import read_case_file
from canaryloop.review.cases.models import Case, make_case
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.flags import Config, given
from canaryloop.service.cli.console import tell


def service_in(source: str) -> tuple[str, dict[str, str]] | None:
    """Return the address and the query of a service's URL, or None if `source` is a file."""
    if not re.match(r"https?://", source, re.IGNORECASE):
        return None
    address, _, query = source.partition("?")
    parameters = {name: value for name, value in parse_qsl(query) if name != "format"}
    return address.rstrip("/").removesuffix("/v1/cases"), parameters


def load_cases(source: str, agent: str | None, config: Config) -> list[Case]:
    """Return the active and draft cases. `agent` also applies to a file's records that name none."""
    if service := service_in(source):
        return fetch_cases(
            Service(service[0], config=config), {"status": "active,draft"} | service[1] | given(agent=agent)
        )
    return read_case_file(Path(source), agent, tell)


def fetch_cases(service: Service, query: dict[str, Any]) -> list[Case]:
    return [make_case(each["case"]) for each in _fetch(service, query)]


def fetch_records(service: Service, query: dict[str, Any]) -> list[CaseRecord]:
    """Fetch cases with what an export says of their state."""
    return [
        CaseRecord.for_export(make_case(each["case"]), each["note"] if each["retired"] else None)
        for each in _fetch(service, query)
    ]


def _fetch(service: Service, query: dict[str, Any]) -> list[dict[str, Any]]:
    """Fetch cases as one JSON object, which unlike JSON Lines cannot be cut off unnoticed."""
    reply = service.call("GET", "/v1/case-list", params=query)
    if "cases" not in reply:
        raise InputError("That is not a reply of canaryloop: check --url.")
    return list(reply["cases"])
