"""CrewAI, under OpenInference, has a crew's inputs and tasks in the place of a question."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import question_of
from canaryloop.ingest.traces.conventions.openinference import INPUT, KIND, OUTPUT
from canaryloop.ingest.traces.messages.parts import structured

_TASKS = "crew_tasks"


def prepare_crewai(attributes: Attributes) -> None:
    """Give a crew its question and its answer, and take a tool's arguments out of the model's reasoning."""
    text = attributes.get(INPUT)
    if _TASKS in attributes and KIND in attributes:
        attributes[INPUT] = _question(attributes)
        if isinstance(made := structured(attributes.get(OUTPUT)), dict) and "raw" in made:
            attributes[OUTPUT] = {"answer": made["raw"]}
    elif isinstance(text, str) and text.startswith('{"tool_string"') and isinstance(given := structured(text), dict):
        _, found, arguments = str(given["tool_string"]).rpartition("Action Input:")
        attributes[INPUT] = arguments.strip() if found else None


def _question(attributes: Attributes) -> object:
    """Return what holds the question: the crew's inputs, or without any, the description of its first task."""
    if (inputs := structured(attributes.get("crew_inputs"))) and isinstance(inputs, dict):
        return question_of({"args": [], "kwargs": inputs})
    tasks = structured(attributes[_TASKS])
    first = tasks[0] if isinstance(tasks, list) and tasks else None
    return {"question": first.get("description")} if isinstance(first, dict) else None


CREWAI = Convention({}, prepare=prepare_crewai, marks=(_TASKS, "tool.name"))
