"""The limits that can be set, which `Settings` inherits."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt


class LimitSettings(BaseModel):
    max_agents: PositiveInt = Field(500, description="The most agents that may send events within 24 hours.")
    max_versions: PositiveInt = Field(500, description="The most versions of one agent within 24 hours.")
    ingest_requests_per_second: PositiveFloat = Field(10_000, description="Each address's limit for sending data.")
    browser_requests_per_second: PositiveFloat = Field(100, description="Each address's limit on the browser's route.")
    other_requests_per_second: PositiveFloat = Field(500, description="Each address's limit for other requests.")
