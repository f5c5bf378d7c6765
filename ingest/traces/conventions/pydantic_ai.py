"""Pydantic AI follows the GenAI conventions, but gives a run's texts and metadata under names of its own."""

import re

from canaryloop.events import as_text
from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Attributes, Convention
from canaryloop.ingest.traces.conventions.openinference import spread_metadata
from canaryloop.ingest.traces.conventions.own import DOUBTFUL_SESSION, OWN_ATTRIBUTES

_MESSAGES = ("pydantic_ai.all_messages", "all_messages_events")
_CONVERSATION = "gen_ai.conversation.id"
# A run that is given no conversation id gets a new one in this form.
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def prepare_run(attributes: Attributes) -> None:
    """Add a run's metadata and answer, and let a session that the application names replace a generated one."""
    spread_metadata(attributes)
    attributes.setdefault("gen_ai.agent.name", attributes.get("agent_name"))
    if (result := attributes.get("final_result")) is not None:
        attributes["pydantic_ai.answer"] = {"role": "assistant", "content": as_text(result)}
    conversation = attributes.get(_CONVERSATION)
    if not conversation or _UUID7.fullmatch(str(conversation)):
        if named := attributes.get("metadata.session_id") or attributes.get("session.id"):
            attributes[_CONVERSATION] = named
        elif conversation:
            attributes[OWN_ATTRIBUTES + DOUBTFUL_SESSION] = True


PYDANTIC_AI = Convention(
    {
        "input": _MESSAGES,
        "output": ("pydantic_ai.answer",),
        "tool_args": ("tool_arguments",),
        "tool_result": ("tool_response",),
    },
    {key: {ANY_VALUE: "agent"} for key in _MESSAGES},
    prepare_run,
    rank=40,
)
