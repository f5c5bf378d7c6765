"""What the agent under test gives back."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from canaryloop.events import Amount
from canaryloop.review.cases.models import Json, Label, Name, Text


class Call(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Name
    args: Json = None
    result: Json = None
    error: Json = None


class Reply(BaseModel):
    """A field that is None was not reported, which differs from an empty list. Other fields are ignored."""

    model_config = ConfigDict(frozen=True)

    answer: Text
    tools: (
        list[Annotated[Call, BeforeValidator(lambda call: {"name": call} if isinstance(call, str) else call)]] | None
    ) = None
    intent: Label = None
    sql: Text | None = None
    rows: list[Json] | None = None
    evidence: list[Text] | None = None
    cost_usd: Amount | None = None
