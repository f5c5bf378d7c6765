"""Words the change that would send a missing signal, for each way of sending."""

from collections.abc import Sequence

from canaryloop.analysis.doctor.models import Fix
from canaryloop.signals import BY_KEY
from canaryloop.sources import Route

_Wording = dict[Route, tuple[str, str]]

# An application that traces its turns often has a second way for what comes after them.
_FOR_TURNS: tuple[Route, ...] = ("langsmith", "langfuse", "opentelemetry", "client", "events")
_FOR_REACTIONS: tuple[Route, ...] = ("client", "events", "langsmith", "langfuse", "opentelemetry")


def _event(fields: str) -> str:
    return f'{{{fields}, "agent": AGENT, "session_id": SESSION_ID, "time": NOW}}'


def _evaluation(name: str, score: str) -> str:
    return f'span.add_event("gen_ai.evaluation.result", {{"gen_ai.evaluation.name": "{name}", {score}}})'


def _scored(advice: str, name: str, value: str) -> _Wording:
    """Return the wording for the SDKs that send everything after a turn as a score of its trace."""
    field = "value" if value == "text" else "score"
    return {
        "langfuse": (advice, f'langfuse.create_score(trace_id=trace_id, name="{name}", value={value})'),
        "langsmith": (advice, f'client.create_feedback(run_id, key="{name}", {field}={value})'),
    }


def _feedback(kind: str, when: str, name: str, value: str) -> _Wording:
    return {
        "events": (f"{when}, post this to /v1/events.", _event(f'"type": "feedback", "kind": "{kind}"')),
        "client": (f"{when}, tell the client.", f'loop.feedback("{kind}", session_id, turn_id)'),
        "opentelemetry": (
            f"{when}, post this to /v1/events. A turn's id is its trace id.",
            f'{{"type": "feedback", "kind": "{kind}", "agent": AGENT, "turn_id": TRACE_ID, "time": NOW}}',
        ),
        **_scored(f"{when}, score the trace.", name, value),
    }


def _signal(kind: str, when: str, more: str = "") -> _Wording:
    event = _event(f'"type": "signal", "kind": "{kind}"')
    return {
        "events": (f"{when}, post this to /v1/events.{more}", event),
        "client": (f"{when}, tell the client.{more}", f'loop.signal("{kind}", session_id)'),
        "opentelemetry": (f"No span says this. {when}, post it to /v1/events.{more}", event),
        **_scored(f"{when}, score the trace.{more}", kind, "1"),
    }


_OUTCOME = _event('"type": "outcome", "completed": true')
_USER = (
    "Give each turn its user's id. For a guest, send a lasting id of the visitor or the device, since an id in the "
    "setting anonymous_users counts as none."
)
_NO_MODEL = "Zero tokens count as unknown, so give a turn that calls no model a cost of 0."
_NO_ARGUMENTS = "For a tool that takes none, give `{}`."
_WORDINGS: dict[str, _Wording] = {
    "outcome": {
        "events": ("When a session ends, post to /v1/events whether it did what its user came for.", _OUTCOME),
        "client": ("When a session ends, say whether it did what its user came for.", "loop.outcome(True, session_id)"),
        "opentelemetry": ("No span says this. When a session ends, post its outcome to /v1/events.", _OUTCOME),
        **_scored(
            "When a session ends, score its last trace by whether it did what its user came for.", "outcome", "1"
        ),
    },
    "handoff": _signal(
        "handoff", "When a human takes over", " If a tool does that, add its name to the setting handoff_tools instead."
    ),
    "cost": {
        "events": (
            f"Give each turn `cost_usd`, or all of these three. {_NO_MODEL}",
            '"model": "gpt-4.1", "input_tokens": 1200, "output_tokens": 90',
        ),
        "client": (
            f"Give each turn `cost_usd`, or all of these three. {_NO_MODEL}",
            'turn.set(model="gpt-4.1", input_tokens=1200, output_tokens=90)',
        ),
        "opentelemetry": (
            "Every span of a model's call needs gen_ai.request.model, gen_ai.usage.input_tokens and "
            "gen_ai.usage.output_tokens, or else canaryloop.cost_usd. OpenAI's streams have usage only with this.",
            'stream_options={"include_usage": True}',
        ),
        "langfuse": (
            "Give every generation its model and usage.",
            'generation.update(model="gpt-4.1", usage_details={"input": 1200, "output": 90})',
        ),
        "langsmith": (
            "Trace the model's client, so that each call has its usage. OpenAI's streams have it only with "
            '`stream_options={"include_usage": True}`, which is `stream_usage=True` in LangChain.',
            "client = wrap_openai(OpenAI())",
        ),
    },
    # The other routes time their turns themselves.
    "latency": {"events": ("Give each turn its duration.", '"latency_ms": 850')},
    "error": {"events": ("Give each turn `error`: what failed, or false.", '"error": false')},
    "question": {
        "events": ("Give each turn the user's words, and the answer.", '"question": "...", "answer": "..."'),
        "client": ("Give each turn the user's words.", "with loop.turn(session_id, question) as turn:"),
        "opentelemetry": (
            "Turn on your instrumentation's capture of message content, or set this on the agent's span.",
            'span.set_attribute("canaryloop.question", question)',
        ),
        "langfuse": ("Give the root observation its input and output.", "span.update(input=question, output=answer)"),
        "langsmith": ("Name the traced function's argument `question` or `messages`.", "def answer(question):"),
    },
    "answer": {
        "events": ("Give each turn the agent's answer, also when it is empty.", '"answer": "..."'),
        "client": ("Give each turn the agent's answer, also when it is empty.", "turn.set(answer=answer)"),
        "opentelemetry": (
            "Turn on your instrumentation's capture of message content, or set this on the agent's span.",
            'span.set_attribute("canaryloop.answer", answer)',
        ),
        "langfuse": ("Give the root observation its output.", "span.update(output=answer)"),
        "langsmith": ("Return the answer from the outermost traced function.", "return answer"),
    },
    "tools": {
        "events": ("List each turn's calls, or give an empty list.", '"tools": [{"name": "search", "args": {}}]'),
        "client": ("Record each call within its turn.", "turn.tool(name, args, result=result)"),
        "opentelemetry": (
            "Give each call of a tool a span with these attributes.",
            '{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}',
        ),
        "langfuse": ("Mark each tool's function.", '@observe(as_type="tool")'),
        "langsmith": ("Mark each tool's function.", '@traceable(run_type="tool")'),
    },
    "arguments": {
        "events": (f"Give each call its `args`. {_NO_ARGUMENTS}", '"tools": [{"name": "search", "args": {"page": 2}}]'),
        "client": (f"Give each call its arguments. {_NO_ARGUMENTS}", "turn.tool(name, args, result=result)"),
        "opentelemetry": (
            "Turn on your instrumentation's capture of message content, or set this on the tool's span.",
            'span.set_attribute("gen_ai.tool.call.arguments", json.dumps(args))',
        ),
        "langfuse": ("Give the tool's observation its input.", "span.update(input=args)"),
        "langsmith": (
            "Do not hide the inputs of a tool's run. A tool that takes none looks hidden too, so mark it like this.",
            '@traceable(run_type="tool", process_inputs=lambda inputs: {"input": inputs})',
        ),
    },
    "user": {
        "events": (_USER, '"user_id": "u-52c1"'),
        "client": (_USER, "loop.turn(session_id, question, user_id=user_id)"),
        "opentelemetry": (f"{_USER} Any span of the trace may have it.", 'span.set_attribute("user.id", user_id)'),
        "langfuse": (_USER, "with propagate_attributes(user_id=user_id):"),
        "langsmith": (_USER, 'langsmith_extra={"metadata": {"user_id": user_id}}'),
    },
    "kind": {
        "opentelemetry": (
            "Instrument the model's library or the agent's framework, or set this on the span of a turn. "
            "If an attribute's value says what each span is, list its values in the setting otlp_kinds.",
            'span.set_attribute("gen_ai.operation.name", "invoke_agent")',
        )
    },
    "thumbs_down": _feedback("thumbs_down", "When a user votes down", "user_feedback", "0"),
    "thumbs_up": _feedback("thumbs_up", "When a user votes up", "user_feedback", "1"),
    "correction": _feedback("correction", "When a user corrects an answer", "correction", "text"),
    "copy": _signal("copy", "When a user copies an answer", " The browser script sends this by itself."),
    "manual_query": _signal("manual_query", "When a user runs their own query instead"),
    "score": {
        "events": ("Post your evaluator's results to /v1/events.", _event('"type": "score", "name": NAME, "value": 1')),
        "client": ("Send your evaluator's results.", "loop.score(name, value, session_id, turn_id)"),
        "opentelemetry": (
            "Add your evaluator's results to a span of the trace.",
            _evaluation("relevance", '"gen_ai.evaluation.score.value": 0.9'),
        ),
        **_scored("Send your evaluator's results.", "relevance", "0.9"),
    },
    "agent": {
        "opentelemetry": (
            "Set gen_ai.agent.name on the agent's span, or name the service.",
            "OTEL_SERVICE_NAME=my-agent",
        ),
        "langfuse": ("Name the service before the SDK starts.", "OTEL_SERVICE_NAME=my-agent"),
        "langsmith": ("Name the project after the agent.", "LANGSMITH_PROJECT=my-agent"),
    },
    "version": {
        "opentelemetry": (
            "Set gen_ai.agent.version on the agent's span, or give the service a version.",
            "OTEL_RESOURCE_ATTRIBUTES=service.version=v2",
        ),
        "langfuse": (
            "Set LANGFUSE_RELEASE, or give each trace its version.",
            'with propagate_attributes(version="v2"):',
        ),
        "langsmith": ("Give each deployment its version.", "LANGSMITH_REVISION_ID=v2"),
    },
    "session": {
        "events": ("Give each conversation an id of its own, also where it fails.", '"session_id": "c-8f3a61"'),
        "client": ("Give each conversation an id of its own, also where it fails.", "loop.turn(session_id, question)"),
        "opentelemetry": (
            "Set the conversation's id on any span of the trace. If you have it under another attribute, add that to "
            "the setting otlp_names.",
            'span.set_attribute("gen_ai.conversation.id", session_id)',
        ),
        "langfuse": ("Give each trace its session.", "with propagate_attributes(session_id=session_id):"),
        "langsmith": ("Give each trace its thread.", 'langsmith_extra={"metadata": {"thread_id": session_id}}'),
    },
}
_OF_TURNS = (
    *("cost", "latency", "error", "question", "answer", "tools", "arguments"),
    *("agent", "version", "session", "user"),
)
NOTHING = Fix(text="Nothing more is needed.")


def for_signal(kind: str, routes: Sequence[Route]) -> Fix:
    """Return the fix for the best of the agent's routes, or for plain events if no route is known."""
    wording = _WORDINGS.get(kind) or _plain_wording(kind)
    order = _FOR_TURNS if kind in _OF_TURNS else _FOR_REACTIONS
    route = next((each for each in order if each in routes and each in wording), next(iter(wording)))
    text, snippet = wording[route]
    return Fix(text=text, snippet=snippet, route=route)


def _plain_wording(kind: str) -> _Wording:
    """Return the wording for a signal that has none of its own."""
    if BY_KEY[kind].sent_as == "feedback":
        return _feedback(kind, "When a user gives it", kind, "1")
    return _signal(kind, "When it happens")
