"""The models of a comparison, as `regress diff --json` prints them."""

from typing import Literal, get_args

from pydantic import BaseModel, Field

from canaryloop.regression.diff.outcomes import Outcome, RunSummary

Change = Literal[
    "right_to_wrong",
    "unconfirmed",
    "wavering",
    "wrong_to_right",
    "still_failing",
    "unstable",
    "added",
    "changed",
    "unknown_in_old",
    "unknown_in_new",
    "case_fault",
    "removed",
    "still_passing",
]
CHANGES: tuple[Change, ...] = get_args(Change)
# Why a case blocks the release. The last two mean that something is unknown, and the others that something failed.
Block = Literal["right_to_wrong", "must_pass", "unsafe", "no_old_result", "unconfirmed", "incomplete"]
UNKNOWN_BLOCKS: frozenset[Block] = frozenset({"unconfirmed", "incomplete"})
Verdict = Literal["pass", "fail", "incomplete"]


class CaseChange(BaseModel):
    case_id: str
    scenario: str | None
    difficulty: str | None
    tags: list[str]
    blocks: Block | None = Field(description="Why this case stops the release, if it does.")
    old: Outcome | None
    new: Outcome | None
    confirmation: Outcome | None = Field(
        None, description="The further trials in NEW, if the case flipped and had any."
    )
    recheck: Outcome | None = Field(None, description="The further trials in OLD, if the case flipped and had any.")


class StratumRates(BaseModel):
    by: Literal["scenario", "difficulty", "tag"]
    name: str | None
    cases: int
    old: float | None
    new: float | None
    right_to_wrong: int
    wrong_to_right: int
    thin: bool


class Means(BaseModel):
    """The old and the new mean, over the cases that have the value in both runs."""

    cases: int
    old: float | None
    new: float | None


class Band(BaseModel):
    """How many cases have a mean score from `low` to `high`. Only the last band of a range includes its `high`."""

    low: float
    high: float
    old: int
    new: int


class Score(Means):
    name: str
    distribution: list[Band]


class Paired(BaseModel):
    """The figures over the cases that have a result in both runs, at the same revision."""

    pass_rate: Means
    steps: Means
    cost: Means
    better: int
    worse: int
    p_value: float = Field(description="The two-sided sign test of `better` against `worse`. It decides nothing.")
    loss_p_value: float = Field(description="The chance that passes are lost on this scale when nothing has changed.")


class Diff(BaseModel):
    verdict: Verdict
    reasons: list[str]
    warnings: list[str]
    old: RunSummary
    new: RunSummary
    cases: dict[Change, list[CaseChange]] = Field(description="Each case is in one list. Those that block come first.")
    paired: Paired
    strata: list[StratumRates]
    scores: list[Score]

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "incomplete": 3}[self.verdict]
