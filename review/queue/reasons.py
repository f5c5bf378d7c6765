"""The reasons for which a turn is queued: each signal that is reviewed, and four that are no signals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from canaryloop.signals import SIGNALS

BY_HAND = "by_hand"
"""The reason of a turn that someone sent to the review. It is no sign of failure, and counts for no figure."""


@dataclass(frozen=True)
class ReviewReason:
    """How one reason is named and weighed."""

    label: str
    severity: float
    """How sure the reason is to mean a real and harmful failure. An item takes the highest of its reasons."""
    because: str
    """The end of a sentence that begins "Queued because"."""
    shown_by: frozenset[str] = frozenset()
    """The reason is unmeasured until one of these kinds of event or field has been sent."""


_OF_SIGNALS = {
    each.key: ReviewReason(each.label, how.severity, how.because, frozenset(each.needs + how.also_shown_by))
    for each in SIGNALS
    if (how := each.reviewing)
}
_OTHERS = {
    # Someone asked for this review, so it outranks the largest groups.
    BY_HAND: ReviewReason("Sent by hand", 100, "someone sent it to the review"),
    "failed_outcome": ReviewReason("Failed outcome", 2, "the session failed", frozenset({"outcome"})),
    "low_score": ReviewReason("Low score", 1.5, "a score was under its threshold"),
    "sample": ReviewReason("Random sample", 0, "no signal flagged this session, and it was drawn at random"),
}

# The most severe comes first.
REASONS = dict(sorted((_OF_SIGNALS | _OTHERS).items(), key=lambda pair: -pair[1].severity))

# A type checker cannot read a Literal whose values are computed.
if TYPE_CHECKING:
    Reason = str
else:
    Reason = Literal[tuple(REASONS)]
