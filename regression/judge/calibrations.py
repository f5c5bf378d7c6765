"""The measured agreement of a judge, and the file that keeps it for later runs."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from canaryloop.errors import InputError
from canaryloop.review.cases.exports import replace_file


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float]


class Counts(BaseModel):
    both_pass: int
    both_fail: int
    only_judge_passes: int
    only_label_passes: int
    not_judged: int


class Calibration(BaseModel):
    model: str
    rubric: str
    fingerprint: str
    measured_at: datetime
    source: str
    counts: Counts
    agreement: Estimate
    kappa: Estimate
    length_bias: Estimate | None

    def warning(self, least_agreement: float) -> str | None:
        counts, agreement = self.counts, self.agreement.value
        judged = sum(dict(counts).values()) - counts.not_judged
        if agreement < least_agreement:
            return (
                f"The judge agreed with {agreement:.1%} of {judged:,} labels, "
                f"which is under the {least_agreement:.1%} that judge_min_agreement asks for."
            )
        if self.kappa.interval[0] <= 0:
            return f"The judge agreed with {agreement:.1%} of {judged:,} labels, which chance alone could explain."
        if counts.both_pass + counts.both_fail < least_agreement * (judged + counts.not_judged):
            return f"The judge's calibration says little, since {counts.not_judged:,} of its answers were not judged."
        return None


_FILE = TypeAdapter(list[Calibration])


def read_calibrations(file: Path) -> list[Calibration]:
    try:
        return _FILE.validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from error
    except ValidationError:
        raise InputError(f"{file} is not as `judge calibrate` writes it. Restore it, or remove it.") from None


def save_calibration(file: Path, calibration: Calibration) -> None:
    """Save a calibration in place of any earlier one of the same judge, and keep those of other judges."""
    others = [each for each in read_calibrations(file) if each.fingerprint != calibration.fingerprint]
    replace_file(file, _FILE.dump_json([*others, calibration], indent=2) + b"\n")


def warning_for(file: Path, fingerprint: str, least_agreement: float) -> str | None:
    try:
        calibrations = read_calibrations(file)
    except InputError as error:
        return f"The judge counts as uncalibrated. {error}"
    if own := next((each for each in calibrations if each.fingerprint == fingerprint), None):
        return own.warning(least_agreement)
    stale = f": {file} is of another model, rubric or prompt" if calibrations else ""
    return f"The judge is uncalibrated{stale}. Run `canaryloop judge calibrate`."
