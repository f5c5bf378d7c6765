"""Google's Agent Development Kit gave its texts under names of its own before it followed the GenAI conventions."""

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Attributes, Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION
from canaryloop.ingest.traces.messages.parts import structured

_ITSELF = "gcp.vertex.agent"
_REQUEST, _RESPONSE = f"{_ITSELF}.llm_request", f"{_ITSELF}.llm_response"
_ARGUMENTS, _RESULT = f"{_ITSELF}.tool_call_args", f"{_ITSELF}.tool_response"
_TOOL, _CALL_ID, _CALL_RESULT = "gen_ai.tool.name", "gen_ai.tool.call.id", "gen_ai.tool.call.result"
_USAGE, _ERROR = f"{_ITSELF}.usage.", f"{_ITSELF}.error"
_MODEL, _GOOGLE_PATHS = "gen_ai.request.model", ("models", "projects", "publishers", "tunedModels", "apigee")
# What it writes in the place of content that it is told not to capture, or does not have.
_WITHHELD, _UNSPECIFIED = "{}", "<not specified>"


def prepare_adk(attributes: Attributes) -> None:
    """Take its placeholders and wrappings off a tool's call or a model's, and add what only their JSON says."""
    if attributes.get(_TOOL) == "(merged tools)":
        # This span sums up parallel calls, each of which has a span of its own.
        for key in (OPERATION, _TOOL, _ARGUMENTS, _REQUEST):
            attributes.pop(key, None)
    elif _TOOL in attributes or _ARGUMENTS in attributes:
        _prepare_tool(attributes)
    else:
        _prepare_model(attributes)


def _prepare_tool(attributes: Attributes) -> None:
    if attributes.get(_CALL_ID) == _UNSPECIFIED:
        del attributes[_CALL_ID]
    if attributes.get(_RESULT) == _WITHHELD:
        del attributes[_RESULT]
        if attributes.get(_ARGUMENTS) == _WITHHELD:
            attributes[_ARGUMENTS] = None
    if not isinstance(result := structured(attributes.get(_CALL_RESULT) or attributes.get(_RESULT)), dict):
        return
    attributes[_RESULT], attributes[_CALL_RESULT] = None, result
    if result.keys() == {"result"}:
        attributes[_CALL_RESULT] = None if result["result"] == _UNSPECIFIED else result["result"]
    elif result.get("error") or result.get("status") == "error":
        attributes[_ERROR] = result.get("error") or result.get("error_message") or True


def _prepare_model(attributes: Attributes) -> None:
    # Some releases say "gemini" of every model, and others give their own name.
    system = attributes.get("gen_ai.system")
    if system == _ITSELF or (system == "gemini" and "gem" not in str(attributes.get(_MODEL))):
        del attributes["gen_ai.system"]
    # A model that is reached through LiteLLM has its provider in its name.
    provider, _, model = str(attributes.get(_MODEL)).partition("/")
    if model and provider not in _GOOGLE_PATHS:
        attributes[_MODEL] = model
        attributes.setdefault("gen_ai.provider.name", provider)
    if not isinstance(response := structured(attributes.get(_RESPONSE)), dict):
        return
    attributes[_RESPONSE] = response
    if response.get("model_version"):
        attributes.setdefault("gen_ai.response.model", response["model_version"])
    if isinstance(usage := response.get("usage_metadata"), dict):
        attributes |= {_USAGE + name: count for name, count in usage.items()}
    # A refusal or a filter is no exception. A reply that was merely cut short has an error code too.
    if response.get("error_code") and not response.get("content"):
        attributes[_ERROR] = response.get("error_message") or response["error_code"]


GOOGLE_ADK = Convention(
    {
        "session_id": (f"{_ITSELF}.session_id",),
        "input": (_REQUEST,),
        "output": (_RESPONSE,),
        "tool_args": (_ARGUMENTS,),
        "tool_result": (_RESULT,),
        "error": (_ERROR,),
        "input_tokens": (_USAGE + "prompt_token_count",),
        "cached_input_tokens": (_USAGE + "cached_content_token_count",),
        "output_tokens": (_USAGE + "candidates_token_count",),
        "reasoning_tokens": (_USAGE + "thoughts_token_count",),
        "total_tokens": (_USAGE + "total_token_count",),
    },
    {_ARGUMENTS: {ANY_VALUE: "tool"}, _REQUEST: {ANY_VALUE: "model"}},
    prepare_adk,
    marks=(f"{_ITSELF}.event_id", _ARGUMENTS, _REQUEST),
    rank=80,
)
