"""Defines a cause, as reports, pages and notifications give it."""

from typing import Literal

from pydantic import BaseModel, Field

Kind = Literal["tool", "error", "scenario", "user_role", "model", "attribute", "turns", "tokens", "cache"]
Change = Literal["fails", "occurs", "calls", "slower", "share", "harmed", "dearer"]


class Suspect(BaseModel):
    kind: Kind
    value: str = Field(description="The name of the tool, scenario, role or model, or an error's pattern.")
    attribute: str | None = Field(None, description="The attribute's name, where `value` is an attribute's value.")
    error_kind: str | None = Field(None, description="For an error, what the filter of sessions takes.")

    @property
    def name(self) -> str:
        """What it is in words, as in `the tool “search”`."""
        if self.kind == "error" and self.value == self.error_kind:
            return f"the error of kind {self.value}"
        noun = f"attribute {self.attribute} =" if self.attribute else self.kind.removeprefix("user_")
        return f"the {noun} “{self.value}”"


class Cause(Suspect):
    change: Change = Field(
        description="What differs: a tool `fails` or gets other numbers of `calls`, an error `occurs`, something is "
        "`slower` or `dearer` or has another `share` of the traffic, or a segment is `harmed` more than the rest."
    )
    metric: str = Field(description="The metric whose harm it explains.")
    measure: str = Field(description="What `control` and `canary` are figures of, in words.")
    unit: str
    control: float | None = Field(description="Between spans of time, the figure of the baseline.")
    canary: float | None = Field(description="Between spans of time, the figure of the span that is explained.")
    share_of_harm: float | None = Field(
        description="The estimated part of the metric's harm that it accounts for, from 0 to 1. "
        "Null where the data cannot tell, as when every canary session has it."
    )
    sentence: str
    link: str = Field(description="The path of the page that lists its sessions.")
    related: list[Suspect] = Field([], description="What else stands out in the same sessions.")
