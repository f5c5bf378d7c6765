"""Tells a fault that has ended from one that goes on."""

from collections.abc import Sequence
from datetime import datetime

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.models import Finding

# A fault has ended once the run of rows without it would be this unlikely at its earlier rate.
_UNLIKELY = 0.01


def has_ended(rows: Sequence[tuple[datetime, bool]]) -> bool:
    """Return whether the faulty rows are past. Each row is a time and whether it is sound, and one is not."""
    last = max(time for time, is_sound in rows if not is_sound)
    before = [is_sound for time, is_sound in rows if time <= last]
    return bool((sum(before) / len(before)) ** (len(rows) - len(before)) < _UNLIKELY)


def as_ended(finding: Finding) -> Finding:
    message = f"{finding.message} That has ended, and only the earlier ones stay so."
    return finding.model_copy(update={"level": "note", "message": message, "fix": fixes.NOTHING})
