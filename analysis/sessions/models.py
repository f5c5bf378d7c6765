"""What a list of sessions and the reading of one session give."""

from datetime import datetime

from pydantic import BaseModel, Field

from canaryloop.analysis.sessions.conversation import ConversationTurn
from canaryloop.analysis.sessions.session_filter import Outcome


class SessionRow(BaseModel):
    """One session, as it stands. A young one may still change."""

    session_id: str
    user_id: str = Field(description="The first user that its turns name. Empty if there is none.")
    version: str = Field(description="The version that answered its first turn.")
    versions: list[str]
    started_at: datetime
    last_turn_at: datetime
    question: str = Field(description="Its first question, up to 1,000 characters.")
    expired: bool = Field(description="Retention has removed that question.")
    turn_count: int
    outcome: Outcome = Field(description="As `completion` counts it: declared, or else inferred.")
    declared: bool = Field(description="The application declared the outcome.")
    signals: list[str]
    tools: list[str]
    failing_tools: list[str]
    latency_ms: float | None = Field(description="The latency of its slowest turn.")
    cost_usd: float | None
    steps: int = Field(description="Its tool calls.")
    models: list[str]
    scenario: str
    user_role: str
    environment: str


class SessionPage(BaseModel):
    agent: str
    sessions: list[SessionRow]
    next_cursor: str | None = Field(None, description="Give this as `cursor` for the next page. Null on the last.")
    left_out: list[str] = Field([], description="The test environments that were left out, if that changed this page.")


class SessionDetail(SessionRow):
    """A session with its conversation."""

    agent: str
    turns: list[ConversationTurn] = Field(description="Up to 1,000. `turn_id` chooses which of a longer session.")
    earlier_turns: int = Field(description="The turns of a very long session that come before `turns`.")
    later_turns: int = Field(description="The turns of a very long session that come after `turns`.")
