"""The limits that can be set, which `Settings` inherits."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class LimitSettings(BaseModel):
    max_agents: PositiveInt = Field(500, description="With this many agents heard in 24 hours, a new one is refused.")
    max_versions: PositiveInt = Field(500, description="The same for the versions of one agent.")
    ingest_requests_per_second: PositiveFloat = Field(10_000, description="Of events, spans and scores, by address.")
    browser_requests_per_second: PositiveFloat = Field(100, description="On the browser's route, by address.")
    other_requests_per_second: PositiveFloat = Field(500, description="All others but probes and gates, by address.")
