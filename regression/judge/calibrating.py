"""Measures a judge against labels."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, UnavailableError
from canaryloop.regression.judge.agreement import Rated, kappa, length_bias, share
from canaryloop.regression.judge.batches import Progress, gather, total_cost
from canaryloop.regression.judge.calibrations import Calibration, Counts
from canaryloop.regression.judge.judging import Judge
from canaryloop.regression.judge.labels import Labelled


class Miss(BaseModel):
    """An answer on which the judge differed from the label, or failed."""

    id: str | None
    question: str
    label: bool
    passed: bool | None
    reason: str


class Measured(BaseModel):
    calibration: Calibration
    misses: list[Miss]
    cost_usd: float | None


async def calibrate(judge: Judge, labelled: Sequence[Labelled], source: str, progress: Progress) -> Measured:
    """Grade the answers without showing their labels, and measure the agreement. A repeated record counts once."""
    answers = list({each.model_dump_json(exclude={"id"}): each for each in labelled}.values())
    passes = sum(each.label for each in answers)
    if passes in (0, len(answers)):
        raise InputError(
            f"A calibration needs both labels. In {source}, {passes:,} pass and {len(answers) - passes:,} fail."
        )
    grades = await gather([judge.grade(each) for each in answers], progress)
    pairs = list(zip(answers, grades, strict=True))
    # In bytes, a Chinese answer is about as long as its translation.
    rated = [
        Rated(each.label, grade.passed, len(each.answer.encode())) for each, grade in pairs if grade.passed is not None
    ]
    if len({each.label for each in rated}) < 2:
        cause = next(grade.reason for grade in grades if grade.passed is None)
        raise UnavailableError(
            f"Only {len(rated):,} of {len(answers):,} answers were judged, too few to go by. {cause}"
        )
    cells = Counter((each.label, each.passed) for each in rated)
    counts = Counts(
        both_pass=cells[True, True],
        both_fail=cells[False, False],
        only_judge_passes=cells[False, True],
        only_label_passes=cells[True, False],
        not_judged=len(answers) - len(rated),
    )
    calibration = Calibration(
        model=judge.used.model,
        rubric=judge.used.rubric,
        fingerprint=judge.fingerprint,
        measured_at=utc_now(),
        source=source,
        counts=counts,
        agreement=share(counts.both_pass + counts.both_fail, len(rated)),
        kappa=kappa(counts),
        length_bias=length_bias(rated),
    )
    misses = [
        Miss(id=each.id, question=each.question, label=each.label, passed=grade.passed, reason=grade.reason)
        for each, grade in pairs
        if grade.passed != each.label
    ]
    return Measured(calibration=calibration, misses=misses, cost_usd=total_cost(grade.cost_usd for grade in grades))
