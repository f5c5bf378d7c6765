"""Tests one candidate: whether it stands out from chance, and whether it accounts for any of the harm."""

from dataclasses import dataclass, field, replace
from math import hypot

import numpy as np

from canaryloop.analysis.explanation.candidates import Shift
from canaryloop.analysis.explanation.cause import Change, Suspect
from canaryloop.analysis.explanation.harm import Figures, Harm, ratios
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes

LEAST_PART = 0.1
# These two checks can only turn down what has passed the corrected test, so they need no correction of their own.
_LINKED_ERRORS = 2.5
_PERSISTING_STRENGTH = 2.5
# A quantity whose spread within the sides is under this part of their difference is only another name for the side.
_INSEPARABLE = 0.1


@dataclass
class Finding:
    """A candidate that has passed its tests."""

    suspect: Suspect
    change: Change
    measure: str
    unit: str
    figures: Figures
    part: float | None
    strength: float
    rows: Indexes
    values: Floats
    """With `rows`, what was found to differ between the sides."""
    affected: Flags
    """The rows through which it does its harm."""
    rest: Figures | None = None
    """For a segment, the figures outside it."""
    related: list[Suspect] = field(default_factory=list)


def found(shift: Shift, harm: Harm, part: float | None, strength: float, affected: Flags) -> Finding:
    figures = ratios(harm.observed, shift.amounts, shift.per, shift.rows)
    described = (shift.suspect, shift.change, shift.measure, shift.unit)
    return Finding(*described, figures, part, strength, shift.rows, shift.tested, affected)


def judge_shift(shift: Shift, harm: Harm, threshold: float) -> Finding | None:
    """Return the finding if the quantity differs between the sides, and goes with the harm within each side."""
    design, rows, values = harm.design, shift.rows, shift.values
    moved = design.contrast(shift.tested, rows)
    if moved.strength < threshold or (moved.difference < 0 and not shift.may_fall):
        return None
    # A tool that fails more is a harm in itself, even if other tools fail less.
    is_the_harm = shift.change == "fails" and harm.metric.key == "tool_error"
    if not (harm.is_evident or is_the_harm):
        return None
    affected = _affected(shift, harm, rises=moved.difference > 0)
    if shift.change == "fails":
        values = affected.astype(float)
    difference = design.contrast(values, rows).difference
    if shift.may_fall and _is_inseparable(values, harm, difference):
        is_lead = shift.suspect.kind == "tool" or (shift.suspect.kind == "model" and difference > 0)
        return found(shift, harm, None, moved.strength, affected) if is_lead else None
    # Within scenarios, or a tool would be blamed for serving a hard one.
    strata = None if shift.suspect.kind == "scenario" else harm.observed.scenario_codes
    slope, error = (1, 0) if shift.change == "slower" else design.slope(harm.values, values, rows, strata)
    if shift.change == "slower":
        difference *= design.mean(np.ones_like(values) if shift.per is None else shift.per, rows, canary=True)
    part = harm.part(difference * slope, rows)
    if not is_the_harm and ((part or 0) < LEAST_PART or abs(slope) < _LINKED_ERRORS * error):
        return None
    if shift.may_fall and _is_consequence(shift, harm, moved.difference):
        return None
    return found(shift, harm, part if harm.is_evident else None, moved.strength, affected)


def judge_segment(suspect: Suspect, rows: Indexes, harm: Harm, threshold: float, beyond_rest: float) -> Finding | None:
    """Return the finding if a segment is harmed, by `beyond_rest` standard errors more than the rest implies."""
    design, metric = harm.design, harm.metric
    inside = design.contrast(harm.values, rows)
    if inside.difference <= 0 or inside.strength < threshold:
        return None
    affected = harm.observed.count(rows) > 0
    rest = harm.rows[~affected[harm.rows]]
    outside = design.contrast(harm.values, rest)
    scale = _scale(*(design.mean(harm.values, each, canary=False) for each in (rows, rest)), is_rate=metric.is_rate)
    scale = scale if outside.difference > 0 else 1
    if inside.difference - scale * outside.difference <= beyond_rest * hypot(inside.error, scale * outside.error):
        return None
    part = harm.part(inside.difference, rows) if harm.is_evident else None
    described = (metric.meaning, metric.unit, harm.figures(rows))
    return Finding(
        suspect, "harmed", *described, part, inside.strength, rows, harm.values, affected, harm.figures(rest)
    )


def _scale(inside: float, outside: float, *, is_rate: bool) -> float:
    """Return how many times the rest's harm a segment could get from a harm that is everywhere, given control's levels.

    Such a harm may add the same everywhere, multiply what was there, or spoil a share of what went well.
    """
    multiplied = inside / outside if inside > 0 and outside > 0 else 1
    spoilt = (1 - inside) / (1 - outside) if is_rate and outside < 1 else 1
    return max(1, multiplied, spoilt)


def _affected(shift: Shift, harm: Harm, *, rises: bool) -> Flags:
    if shift.change == "slower":
        return harm.observed.count(shift.rows) > 0
    values = shift.values
    usual = harm.design.mean(values, shift.rows, canary=False) if shift.may_fall else 0
    return values > usual if rises else values < usual


def _is_inseparable(values: Floats, harm: Harm, difference: float) -> bool:
    canary = harm.design.canary[harm.rows]
    spread = max(float(values[harm.rows[side]].std()) for side in (canary, ~canary))
    return spread < _INSEPARABLE * abs(difference)


def _is_consequence(shift: Shift, harm: Harm, difference: float) -> bool:
    """Return whether the sides differ in a quantity only because they differ in a rate.

    A tool that is called after a failure is called as often on both sides, once failed sessions are compared with
    failed ones and good with good. A cause still differs then.
    """
    if not harm.metric.is_rate or harm.metric.per:
        return False
    like_with_like = replace(harm.design, period=harm.design.period * 2 + (harm.values > 1 / 2))
    left = like_with_like.contrast(shift.tested, shift.rows)
    return left.strength < _PERSISTING_STRENGTH or left.difference / difference < 1 / 4
