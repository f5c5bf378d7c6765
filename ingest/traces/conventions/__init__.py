"""Which attributes of a span mean what. A `Convention` in any module of this folder is found without being listed."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, get_args

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, WORTH_KEEPING, Attributes, Convention
from canaryloop.settings.otlp import OtlpSettings, SpanField, SpanKind


@cache
def find_conventions() -> list[Convention]:
    """Return the conventions of this folder, by rank and then by the name of their module."""
    modules = [import_module(name) for name in sorted(each.name for each in iter_modules(__path__, f"{__name__}."))]
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Convention))
    return sorted(dict.fromkeys(found), key=lambda convention: convention.rank)


class Names:
    """Reads a span's kind and fields from its attributes, by the settings and then by each convention."""

    def __init__(self, settings: OtlpSettings) -> None:
        conventions = (Convention(settings.otlp_names, settings.otlp_kinds), *find_conventions())
        self._fields: dict[str, list[tuple[SpanField, int]]] = {}
        for name in get_args(SpanField):
            for rank, key in enumerate(key for each in conventions for key in each.names.get(name, ())):
                self._fields.setdefault(key, []).append((name, rank))
        self.environments = tuple(key for each in conventions for key in each.names.get("environment", ()))
        """The attributes that name an environment, in their order."""
        kinds = [(key, values) for each in conventions for key, values in each.kinds.items()]
        self._kinds = [(key, {value.lower(): kind for value, kind in values.items()}) for key, values in kinds]
        self._hooks = [(frozenset(each.marks or each.kinds), each.prepare) for each in conventions if each.prepare]
        self._marks = frozenset(key for marks, _ in self._hooks for key in marks)
        self.finishers = [each.finish for each in conventions if each.finish]
        self.raised = [key for each in conventions for key in each.raised]
        self.worth_reading = frozenset(key for key, _ in kinds).union(
            *(each.names.get(name, ()) for each in conventions for name in (*WORTH_KEEPING, "model", "provider"))
        )
        """A span with none of these attributes has nothing to do with an agent."""

    def prepare(self, attributes: Attributes) -> None:
        if found := self._marks.intersection(attributes):
            for marks, prepare in self._hooks:
                if not marks.isdisjoint(found):
                    prepare(attributes)

    def kind(self, attributes: Attributes) -> SpanKind | None:
        for key, kinds in self._kinds:
            if key in attributes and (kind := kinds.get(str(attributes[key]).lower()) or kinds.get(ANY_VALUE)):
                return kind
        return None

    def fields(self, attributes: Attributes) -> dict[SpanField, Any]:
        found: dict[SpanField, Any] = {}
        ranks: dict[SpanField, int] = {}
        for key in self._fields.keys() & attributes.keys():
            if (value := attributes[key]) is not None and value != "":
                for name, rank in self._fields[key]:
                    if rank <= ranks.get(name, rank):
                        found[name], ranks[name] = value, rank
        return found
