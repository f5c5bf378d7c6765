"""Mastra follows the GenAI conventions, but has its own names for a run's texts and for the metadata."""

from canaryloop.ingest.traces.conventions.convention import Convention

MASTRA = Convention(
    {
        "version": ("mastra.metadata.agentVersion",),
        "session_id": ("mastra.metadata.sessionId", "mastra.metadata.threadId"),
        # The owner of a thread of Mastra's memory is its resource.
        "user_id": ("mastra.metadata.userId", "mastra.metadata.resourceId"),
        "scenario": ("mastra.metadata.scenario",),
        "user_role": ("mastra.metadata.userRole",),
        "input": ("mastra.agent_run.input", "mastra.workflow_run.input"),
        "output": ("mastra.agent_run.output", "mastra.workflow_run.output"),
    },
    {"mastra.span.type": {"scorer_run": "evaluator", "scorer_step": "evaluator"}},
    rank=120,
)
