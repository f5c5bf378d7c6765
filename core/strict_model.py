"""The base of the models that hold what a user typed."""

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """An immutable model that refuses unknown fields, so that a misspelt name is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True)
