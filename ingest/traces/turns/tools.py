"""Lists a turn's tool calls, from the tools' own spans and from the messages of its model."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from canaryloop.events import as_text
from canaryloop.ingest.traces.conventions.vercel import REFUSED_CALL
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.ingest.traces.rows import Call, Span
from canaryloop.ingest.traces.turns.failure import error_of
from canaryloop.ingest.traces.turns.tree import Tree

_QUERY = re.compile(r"\s*(select|with)\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)


def tools_of(tree: Tree, in_order: list[Span]) -> list[dict[str, Any]]:
    """Return the calls in the tools' own spans. A tool without spans is read from the model's messages."""
    requests = [call for span in in_order if span.kind == "model" for call in span.calls if call.name]
    results = _results(in_order)
    traced = {span.calls[0].name for span in in_order if span.kind == "tool" and span.calls}
    asked, refused = _Requests(requests), _refused(in_order)
    above = tree.nearest_above(lambda span: span.kind)
    tools = []
    for span in in_order:
        made: list[Call] = []
        if span.kind == "tool":
            made = span.calls
        elif span.kind == "model":
            made = [call for call in span.calls if call.name and (call.name not in traced or call.id in refused)]
        for call in made:
            if _is_reported_above(above.get(span.span_id), span, call):
                continue
            result = next(results[call.id], "") if call.id in results else ""
            tool: dict[str, Any] = {"name": call.name, "result": call.result or result, "error": ""}
            if args := asked.arguments_of(call):
                tool["args"] = args
            if span.kind == "tool":
                tool |= {"error": error_of(span), "latency_ms": (span.end_us - span.start_us) / 1000}
            elif call.id in refused:
                tool["error"] = result
            tools.append(tool)
    return tools


def sql_of(tools: list[dict[str, Any]]) -> str:
    """Return the last query among the tools' arguments: one that is named `sql`, else any that reads as a query."""
    return next((sql for tool in reversed(tools) if (sql := _sql_in(tool.get("args", "")))), "")


class _Requests:
    """The model's requests for tools, which give the arguments that a tool's span omits or leaves unnamed."""

    def __init__(self, requests: list[Call]) -> None:
        self._requests = requests
        self._by_id: dict[str, set[str]] = {}
        for call in requests:
            self._by_id.setdefault(call.id, set()).add(call.args)

    def arguments_of(self, call: Call) -> str:
        if call.args.startswith("{"):
            return call.args
        if call.id and len(given := self._by_id.get(call.id, set())) == 1 and any(given):
            return min(given)
        return self._by_value.get((call.name, call.args), call.args) if call.args else ""

    @cached_property
    def _by_value(self) -> dict[tuple[str, str], str]:
        parsed = ((call, structured(call.args)) for call in self._requests)
        return {
            (call.name, as_text(*args.values())): call.args
            for call, args in parsed
            if isinstance(args, dict) and len(args) == 1
        }


def _is_reported_above(above: Span | None, span: Span, call: Call) -> bool:
    """Return whether the span around it has the same call, as with a client and a server, or two instrumentations."""
    return above is not None and above.kind == span.kind and any(each.name == call.name for each in above.calls)


def _refused(in_order: list[Span]) -> set[str]:
    """Return the ids of the calls that the framework never ran, because the model got a name or an argument wrong."""
    calls = [(span.kind, call) for span in in_order for call in span.calls]
    ran = {call.id for kind, call in calls if kind == "tool"}
    return {call.id for _, call in calls if call.result.startswith(REFUSED_CALL)} - ran


def _results(in_order: list[Span]) -> dict[str, Iterator[str]]:
    """Return the results that the model was given, by the id of their call. Some models use an id more than once."""
    found: dict[str, list[str]] = {}
    for span in in_order:
        own: dict[str, list[str]] = {}
        for call in span.calls if span.kind == "model" else ():
            if call.id and not call.name:
                own.setdefault(call.id, []).append(call.result)
        found |= {key: results for key, results in own.items() if len(results) >= len(found.get(key, ()))}
    return {key: iter(results) for key, results in found.items()}


def _sql_in(arguments: str) -> str:
    given = structured(arguments)
    if isinstance(given, dict) and isinstance(given.get("sql"), str):
        return str(given["sql"])
    texts = given.values() if isinstance(given, dict) else [given]
    return next((text for text in texts if isinstance(text, str) and _QUERY.match(text)), "")
