"""Gives a Python program its turns and its tools. It runs in the program's environment, without canaryloop."""

import asyncio
import inspect
import json
import os
import time

SCRIPT = json.loads(os.environ["SCRIPT"])
AGENT, VERSION, MODEL, TURNS = (SCRIPT[key] for key in ("agent", "version", "model", "turns"))


class ToolError(Exception):
    pass


def run_sql(sql: str) -> str:
    """Run a query."""
    return _call("run_sql", sql=sql)


def transfer_to_human(reason: str) -> str:
    """Hand the conversation to a person."""
    return _call("transfer_to_human", reason=reason)


def _call(name, **args):
    (call,) = [call for turn in TURNS for call in turn["tools"] if (call["name"], call["args"]) == (name, args)]
    time.sleep(SCRIPT["tool_milliseconds"] / 1000)
    if "error" in call:
        raise ToolError(call["error"])
    return call["result"]


def run_openai_agent(client, messages, tools=(run_sql, transfer_to_human)):
    """Answer with a plain loop over OpenAI's client, for the libraries that have no agent of their own."""
    by_name = {tool.__name__: tool for tool in tools}
    offered = [{"type": "function", "function": {"name": name}} for name in by_name]
    messages = list(messages)
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=offered).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            try:
                result = by_name[call.function.name](**json.loads(call.function.arguments))
            except ToolError as error:
                result = str(error)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def play(answer):
    """Call `answer`, which may be async, with each turn, and check what it returns.

    A turn is a dict with `messages` (the history and the question), `question`, `session_id`, `user_id` and `reaction`.
    """
    with asyncio.Runner() as runner:
        for turn in TURNS:
            try:
                reply = runner.run(answer(turn)) if inspect.iscoroutinefunction(answer) else answer(turn)
            except Exception as error:
                if turn["answer"] or "Scripted failure" not in str(error):
                    raise
                reply = None
            assert reply == turn["answer"], reply


def export_spans():
    """Install OpenTelemetry's SDK with its OTLP/HTTP exporter, as the manual shows, and return the provider."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider
