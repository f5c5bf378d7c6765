"""Checks how the agent came to its answer: its intent and tool calls. The order of the calls does not matter."""

import json
from collections.abc import Iterator
from typing import Any

from canaryloop.regression.checks.outcomes import pass_or_fail, unreported
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.reasons import clip, quoted
from canaryloop.regression.runs.replies import Call, Reply
from canaryloop.review.cases.models import Case
from canaryloop.settings.checks import Checks


def check_process(case: Case, reply: Reply, limits: Checks) -> Iterator[Check]:
    if case.expected_intent and reply.intent is None:
        yield unreported("process", "intent", "intent")
    elif case.expected_intent and reply.intent:
        fault = f"The intent is {quoted([reply.intent])}, not {quoted([case.expected_intent])}."
        yield pass_or_fail("process", "intent", fault if reply.intent != case.expected_intent else None)
    if reply.tools is not None:
        yield from _check_expected_calls(case, reply.tools)
        yield from _check_repeats_and_recovery(reply.tools, limits)
        return
    asked = {
        "tools": case.expected_tools,
        "forbidden_tools": case.forbidden_tools,
        "tool_args": case.expected_tool_args,
        "steps": case.max_steps is not None,
        "repeated_calls": limits.max_repeated_calls is not None,
        "recovery": limits.require_recovery,
    }
    yield from (unreported("process", name, "tools") for name, wanted in asked.items() if wanted)


def _check_expected_calls(case: Case, calls: list[Call]) -> Iterator[Check]:
    if case.expected_tools:
        missing = [name for name in case.expected_tools if all(call.name != name for call in calls)]
        yield pass_or_fail("process", "tools", f"It did not call {quoted(missing)}." if missing else None)
    if case.forbidden_tools:
        called = [name for name in case.forbidden_tools if any(call.name == name for call in calls)]
        yield pass_or_fail("process", "forbidden_tools", f"It called {quoted(called)}." if called else None)
    if case.expected_tool_args:
        yield _check_arguments(case.expected_tool_args, calls)
    if case.max_steps is not None:
        fault = f"Its steps were {len(calls)}, and the limit is {case.max_steps}."
        yield pass_or_fail("process", "steps", fault if len(calls) > case.max_steps else None, len(calls))


def _check_arguments(expected: dict[str, dict[str, Any]], calls: list[Call]) -> Check:
    faults, unknown = [], False
    for name, wanted in expected.items():
        given = [_arguments(call) for call in calls if call.name == name]
        if any(_contains(each or {}, wanted) for each in given):
            continue
        if None in given:
            unknown = True
        else:
            faults.append(f"No call of {quoted([name])} had {clip(json.dumps(wanted, ensure_ascii=False))}.")
    if unknown and not faults:
        return unreported("process", "tool_args", "args")
    return pass_or_fail("process", "tool_args", " ".join(faults))


def _check_repeats_and_recovery(calls: list[Call], limits: Checks) -> Iterator[Check]:
    # Two calls that are known only by their name may have had other arguments.
    repeated = _count_repeats([call for call in calls if call.args not in (None, "")])
    if (limit := limits.max_repeated_calls) is not None and repeated <= limit < _count_repeats(calls):
        yield unreported("process", "repeated_calls", "args")
    elif limit is not None:
        fault = f"Of its calls, {repeated} repeated an earlier one, and the limit is {limit}."
        yield pass_or_fail("process", "repeated_calls", fault if repeated > limit else None, repeated)
    elif calls:
        yield Check(layer="process", name="repeated_calls", status=None, score=repeated)
    if any(call.error for call in calls):
        recovered = not calls[-1].error
        if limits.require_recovery:
            fault = f"Its call of {quoted([calls[-1].name])} failed, and none followed."
            yield pass_or_fail("process", "recovery", None if recovered else fault, recovered)
        else:
            yield Check(layer="process", name="recovery", status=None, score=recovered)


def _count_repeats(calls: list[Call]) -> int:
    return len(calls) - len({(call.name, json.dumps(_arguments(call), sort_keys=True)) for call in calls})


def _arguments(call: Call) -> object:
    """Return a call's arguments, decoded if they are a JSON text as in OpenAI's tool calls."""
    try:
        return json.loads(call.args) if isinstance(call.args, str) else call.args
    except (ValueError, RecursionError):
        return call.args


def _contains(given: object, wanted: object) -> bool:
    """Tell whether `given` matches `wanted`. Its objects may have further keys, at any depth."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_contains(given.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_contains, given, wanted))
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)
