"""What a comparison can be told, by flag, query parameter or rollout."""

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    maturity_minutes: float | None = Field(
        None, ge=0, le=525_600, description="How long after its start a session counts. By default, the setting."
    )
    before_after: bool = Field(False, description="Ignore time, to compare versions that did not run side by side.")
