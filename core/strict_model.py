"""The base of the models that hold what a user typed."""

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """An immutable model that refuses unknown fields, so that a misspelt name is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def blank_as_none(value: object) -> object:
    """Treat blank text as missing, which is how forms and templates leave a value out."""
    return None if isinstance(value, str) and not value.strip() else value
