"""Reads a turn's attribute `environment` from its spans. What any span says comes before what a resource says."""

from canaryloop.events import as_text
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.conventions.convention import Attributes
from canaryloop.ingest.traces.conventions.langfuse import UNSET_ENVIRONMENT

_ENVIRONMENT = "environment"
# A span's row keeps its resource's environment under this key, until the turn is made.
_FALLBACK = "canaryloop.resource_environment"


def read_environment(names: Names, resource: Attributes, span: Attributes) -> dict[str, str]:
    """Return the attribute that names a row's environment. Any other name comes before Langfuse's `default`."""
    unset: dict[str, str] = {}
    for kept_as, attributes in ((_ENVIRONMENT, span), (_FALLBACK, resource)):
        for key in names.environments:
            if (value := attributes.get(key)) is not None and (name := as_text(value).strip()):
                if name != UNSET_ENVIRONMENT:
                    return {kept_as: name}
                unset = {_FALLBACK: name}
    return unset


def with_environment(attributes: dict[str, str]) -> dict[str, str]:
    """Return a turn's attributes from those of its rows."""
    kept = {key: value for key, value in attributes.items() if key != _FALLBACK}
    if _FALLBACK in attributes and not kept.get(_ENVIRONMENT):
        kept[_ENVIRONMENT] = attributes[_FALLBACK]
    return kept
