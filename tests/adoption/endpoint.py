"""A scripted endpoint in the place of a model. It speaks OpenAI's chat completions and Responses, streamed or not."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.adoption.conversations import MODEL, TOKENS

FAILURE = "Scripted failure."
_INPUT, _CACHED, _OUTPUT = TOKENS


@contextmanager
def scripted_model(turns):
    """Give the base URL of an OpenAI-compatible endpoint on loopback that plays the model of `turns`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        server.turns = turns
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_chat = "messages" in asked
        answer, call = _next_step(self.server.turns, asked["messages" if is_chat else "input"])
        if not (answer or call):
            self._reply(400, "application/json", json.dumps({"error": {"message": FAILURE}}))
            return
        reply = (_completion if is_chat else _response)(answer, call)
        if asked.get("stream"):
            self._reply(200, "text/event-stream", "".join((_completion_stream if is_chat else _response_stream)(reply)))
        else:
            self._reply(200, "application/json", json.dumps(reply))

    def _reply(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _next_step(turns, said):
    """Return the answer or the tool call that comes next. With neither, the model fails."""
    results = 0
    for message in reversed([{"role": "user", "content": said}] if isinstance(said, str) else said):
        results += message.get("role") == "tool" or message.get("type") == "function_call_output"
        if message.get("role") == "user":
            content = message["content"]
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            # Google ADK tells an agent in the user's role what another agent's tools returned.
            results += text.count("tool returned result")
            if turn := next((turn for turn in turns if turn.question == text), None):
                if results >= len(turn.tools):
                    return turn.answer, None
                call = turn.tools[results]
                return None, {"name": call["name"], "arguments": json.dumps(call.get("args", {}))}
    raise ValueError(f"No scripted question is among {said}")


def _completion(answer, call):
    message = {"role": "assistant", "content": answer}
    if call:
        message["tool_calls"] = [{"id": f"call_{uuid4().hex}", "type": "function", "function": call}]
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}],
        "usage": {
            "prompt_tokens": _INPUT,
            "prompt_tokens_details": {"cached_tokens": _CACHED},
            "completion_tokens": _OUTPUT,
            "total_tokens": _INPUT + _OUTPUT,
        },
    }


def _completion_stream(reply):
    (choice,) = reply["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant", "content": ""}, *({"content": half} for half in _halves(message["content"]))]
    deltas += [{"tool_calls": [{"index": 0} | call]} for call in message.get("tool_calls", ())]
    chunks = [
        *({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": reply["usage"]},
    ]
    for chunk in chunks:
        yield f"data: {json.dumps(reply | {'object': 'chat.completion.chunk', 'usage': None} | chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _response(answer, call):
    if call:
        item = {"type": "function_call", "id": f"fc_{uuid4().hex}", "call_id": f"call_{uuid4().hex}", **call}
    else:
        content = [{"type": "output_text", "text": answer, "annotations": []}]
        item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content}
    return {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": MODEL,
        "status": "completed",
        "output": [item | {"status": "completed"}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": _INPUT,
            "input_tokens_details": {"cached_tokens": _CACHED},
            "output_tokens": _OUTPUT,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": _INPUT + _OUTPUT,
        },
    }


def _response_stream(reply):
    (item,) = reply["output"]
    place = {"item_id": item["id"], "output_index": 0}
    if item["type"] == "message":
        (part,) = item["content"]
        place["content_index"] = 0
        empty = {"content": []}
        steps = [
            ("content_part.added", place | {"part": part | {"text": ""}}),
            *(("output_text.delta", place | {"delta": half, "logprobs": []}) for half in _halves(part["text"])),
            ("output_text.done", place | {"text": part["text"], "logprobs": []}),
            ("content_part.done", place | {"part": part}),
        ]
    else:
        empty = {"arguments": ""}
        steps = [
            *(("function_call_arguments.delta", place | {"delta": half}) for half in _halves(item["arguments"])),
            ("function_call_arguments.done", place | {"arguments": item["arguments"]}),
        ]
    events = [
        ("created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": item | empty | {"status": "in_progress"}}),
        *steps,
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": reply}),
    ]
    for number, (name, fields) in enumerate(events):
        event = {"type": f"response.{name}", "sequence_number": number} | fields
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []
