"""Defines the doctor's diagnosis, as the route and `--json` give it."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from canaryloop.sources import SOURCES, Route

ROUTE_NAMES = {route: source.title for route, source in SOURCES.items()}
TRACED = tuple(route for route, source in SOURCES.items() if source.sends_traces)
Level = Literal["problem", "warning", "note"]
LEVELS: tuple[Level, ...] = get_args(Level)
Arrival = Literal["arrives", "absent", "never"]
Status = Literal["problem", "warning", "healthy", "waiting"]


class Fix(BaseModel):
    text: str
    snippet: str = Field("", description="Code or settings to adapt, where words are not enough.")
    commands: list[str] = Field([], description="Lines for a shell, which work as they are.")
    route: Route | None = Field(None, description="The route that it is worded for, if it depends on one.")


class Finding(BaseModel):
    level: Level = Field(
        description="A problem loses events or a guard, or blocks promotion. A warning weakens the verdict."
    )
    code: str
    subject: str = Field("", description="The signal, model, cause, kind of refusal or rollout.")
    agent: str | None = Field(None, description="None where it is not known whose it is.")
    versions: list[str] = Field([], description="Empty where it is about the whole agent.")
    message: str
    effect: str = Field(description="What it costs.")
    blocks: bool = Field(False, description="Whether it repeats a report's warning that blocks promotion.")
    unmeasured: list[str] = Field([], description="The metrics that have no value because of it.")
    count: int | None = None
    examples: list[str] = []
    fix: Fix


class VersionSignals(BaseModel):
    version: str
    signals: dict[str, Arrival] = Field(description="`absent`: the agent has sent it, but not with this version.")


class AgentSignals(BaseModel):
    agent: str
    routes: list[Route]
    versions: list[VersionSignals] = Field(description="Those in use, the latest first.")
    other_versions: int = Field(description="How many are not listed.")


class Diagnosis(BaseModel):
    status: Status
    summary: str
    since: datetime
    findings: list[Finding] = Field(description="The gravest first.")
    agents: list[AgentSignals]
