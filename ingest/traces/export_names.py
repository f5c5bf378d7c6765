"""Finds the agents and versions that a request of OTLP names, without the cost of reading its spans."""

from collections.abc import Iterator
from typing import Any

from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.wire import json_groups
from canaryloop.settings.otlp import OtlpSettings


def names_in_export(body: bytes, settings: OtlpSettings) -> set[tuple[str, str]]:
    """Return each agent with each of its versions, or with an empty one. Raise InputError for a body that is bad."""
    names, found = Names(settings), set()
    for resource, spans in json_groups("traces", body):
        shared = dict(_texts(resource))
        for span in spans:
            attributes = shared | dict(_texts(span))
            fields = names.fields(attributes)
            if agent := fields.get("agent") or fields.get("service"):
                found.add(
                    (str(agent).strip(), str(fields.get("version") or fields.get("service_version") or "").strip())
                )
    return found


def _texts(owner: Any) -> Iterator[tuple[str, str]]:
    attributes = owner.get("attributes") if isinstance(owner, dict) else None
    for attribute in attributes if isinstance(attributes, list) else ():
        match attribute:
            case {"key": str(key), "value": {"stringValue": str(text)}}:
                yield key, text
