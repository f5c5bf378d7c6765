"""Declares every signal. A signal is a fact that a turn, and so its session, has or lacks.

The kinds of event, settling's columns, inferred completion, the metrics, and the review's reasons and labels all follow
from `SIGNALS`. A new signal that applications send takes an entry here, and a migration that adds its column to `turns`
and `sessions`.
"""

from dataclasses import dataclass
from typing import Literal

SentAs = Literal["feedback", "signal"]


@dataclass(frozen=True, kw_only=True)
class Reviewing:
    """How a signal appears in the review queue."""

    severity: float
    """How sure the signal is to mean a real and harmful failure, from 1 to 3."""
    because: str
    """The end of a sentence that begins "Queued because"."""
    also_shown_by: tuple[str, ...] = ()
    """Kinds of event, other than the signal's `needs`, after which a count of zero is a true zero."""


@dataclass(frozen=True, kw_only=True)
class FailureSign:
    """How a signal ends a session's inferred completion."""

    bit: int
    """The sign's bit in `sessions.failure_signs`. Bits are stored, so they never change."""
    where: Literal["anywhere", "ending"]
    """Whether any turn counts, or only those with which the session ends."""


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One signal: where it comes from, where it is stored, and what it says about an answer."""

    key: str
    """The key of the signal's metric, its reason in the review, and its `kind` where it is sent as an event."""
    label: str
    """The signal's name in a heading or on a badge."""
    noun: str
    """The end of a phrase such as "sessions with"."""
    column: str
    """The signal's Bool column in the table `counted_in`."""
    better: Literal["higher", "lower"]
    needs: tuple[str, ...]
    """The signal is unmeasured until the agent has sent one of these kinds of event or field, as `seen` names them."""
    sent_as: SentAs | None = None
    """The type of the event that reports it, if one does."""
    found_in: Literal["question", "answer", "tools", "error"] | None = None
    """The field of a turn in which settling finds it, if any."""
    counted_in: Literal["sessions", "turns"] = "sessions"
    """The table whose rows the signal's metric is a share of."""
    is_vote: bool = False
    """Whether the signal is a vote. A voter has one vote on a target, and can retract it."""
    supplies: Literal["answer", "sql"] | None = None
    """What the event's `text` holds, where that is the user's own solution."""
    failure_sign: FailureSign | None = None
    reviewing: Reviewing | None = None

    @property
    def meaning(self) -> str:
        """What the signal's metric measures, in words."""
        return f"share of {self.counted_in} with {self.noun}"


SIGNALS = (
    Signal(
        key="thumbs_up",
        label="Thumbs-up",
        noun="a standing thumbs-up",
        column="thumbs_up",
        better="higher",
        needs=("thumbs_up",),
        sent_as="feedback",
        is_vote=True,
    ),
    Signal(
        key="thumbs_down",
        label="Thumbs-down",
        noun="a standing thumbs-down",
        column="thumbs_down",
        better="lower",
        needs=("thumbs_down",),
        sent_as="feedback",
        is_vote=True,
        failure_sign=FailureSign(bit=8, where="ending"),
        reviewing=Reviewing(severity=2, because="it got a thumbs-down", also_shown_by=("thumbs_up",)),
    ),
    Signal(
        key="correction",
        label="Correction",
        noun="a correction",
        column="correction",
        better="lower",
        needs=("correction",),
        sent_as="feedback",
        supplies="answer",
        failure_sign=FailureSign(bit=16, where="ending"),
        reviewing=Reviewing(severity=3, because="the user corrected the answer"),
    ),
    Signal(
        key="copy",
        label="Copy",
        noun="a copied answer",
        column="copy",
        better="higher",
        needs=("copy",),
        sent_as="signal",
    ),
    Signal(
        key="handoff",
        label="Handoff",
        noun="a handoff",
        column="handoff",
        better="lower",
        needs=("handoff",),
        sent_as="signal",
        found_in="tools",
        failure_sign=FailureSign(bit=1, where="anywhere"),
        reviewing=Reviewing(severity=1.5, because="the session was handed to a person"),
    ),
    Signal(
        key="reask",
        label="Re-ask",
        noun="a re-ask",
        column="reasked",
        better="lower",
        needs=("question", "reask"),
        sent_as="signal",
        found_in="question",
        failure_sign=FailureSign(bit=32, where="ending"),
        reviewing=Reviewing(severity=1, because="the user asked again"),
    ),
    Signal(
        key="manual_query",
        label="Manual query",
        noun="a manual query",
        column="manual_query",
        better="lower",
        needs=("manual_query",),
        sent_as="signal",
        supplies="sql",
        failure_sign=FailureSign(bit=2, where="anywhere"),
        reviewing=Reviewing(severity=2.5, because="the user then ran a query by hand"),
    ),
    Signal(
        key="error",
        label="Error",
        noun="an error",
        column="failed",
        better="lower",
        needs=("error",),
        found_in="error",
        counted_in="turns",
        failure_sign=FailureSign(bit=4, where="ending"),
        reviewing=Reviewing(severity=1.5, because="there was an error"),
    ),
    Signal(
        key="pushback",
        label="Pushback",
        noun="pushback on an answer",
        column="pushback",
        better="lower",
        needs=("question",),
        found_in="question",
        failure_sign=FailureSign(bit=64, where="ending"),
        reviewing=Reviewing(severity=2, because="the user pushed back on the answer"),
    ),
    Signal(
        key="non_answer",
        label="Non-answer",
        noun="a non-answer",
        column="non_answer",
        better="lower",
        needs=("answer",),
        found_in="answer",
    ),
    Signal(
        key="tool_error",
        label="Tool error",
        noun="a failed tool call",
        column="call_failed",
        better="lower",
        needs=("tools",),
        found_in="tools",
    ),
)

BY_KEY = {signal.key: signal for signal in SIGNALS}
FAILURE_SIGNS = {signal.key: signal.failure_sign for signal in SIGNALS if signal.failure_sign}


# A manual query is the one signal that may name only its user. It has rules of its own for finding its turn.
MANUAL_QUERY = BY_KEY["manual_query"].key

VOTE_KINDS = (*(signal.key for signal in SIGNALS if signal.is_vote), "retract")
FEEDBACK_KINDS = (*VOTE_KINDS, *(each.key for each in SIGNALS if each.sent_as == "feedback" and not each.is_vote))
SIGNAL_KINDS = tuple(signal.key for signal in SIGNALS if signal.sent_as == "signal")
