"""What the agent under test gives back."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from canaryloop.events import Amount
from canaryloop.review.cases.models import Json, Label, RecordedCall, Text


class Call(RecordedCall):
    model_config = ConfigDict(extra="ignore")


_CallOrName = Annotated[Call, BeforeValidator(lambda call: {"name": call} if isinstance(call, str) else call)]


class Reply(BaseModel):
    """The agent's reply. A field that is None was not reported, unlike an empty list. Other fields are ignored."""

    model_config = ConfigDict(frozen=True)

    answer: Text
    tools: list[_CallOrName] | None = None
    intent: Label = None
    sql: Text | None = None
    rows: list[Json] | None = None
    evidence: list[Text] | None = None
    cost_usd: Amount | None = None
