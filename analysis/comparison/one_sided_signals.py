"""Keeps a sign of failure out of the tests for as long as only one version reports it.

A canary that is the first to send votes, tool calls, texts or `error` has failures that control has too, unseen.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import humanize
import numpy as np

from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Sample, Samples, no_rows, time_text
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design
from canaryloop.signals import FAILURE_SIGNS

MIXED = "toBool(length(versions) > 1)"
"""SQL for whether a session met several versions. What it reports may come from any of them."""

# A sign that cannot be compared still holds a promotion if this share of the canary's sessions have it.
_ALARMING = 0.2
# Where few outcomes say how sessions went, less of a sign of failure is enough, and far less of thumbs-downs beside a
# control whose users do vote.
_ALARMING_FAILURES, _ALARMING_AMONG_VOTERS = 0.12, 0.02
# So does a share that is this much higher among this many of its latest sessions.
_LATELY_MORE, _LATEST_SESSIONS = 0.15, 100
# So few of control's rows, at so small a part of the canary's rate, are strays and no sign that control reports.
# Feedback is rare on a healthy control, so less of it is taken for a stray.
_MOST_STRAYS, _MOST_STRAY_FEEDBACK, _STRAY_PART = 5, 1, 1 / 20


class _Span(NamedTuple):
    """The seconds in which both versions report something, with both ends included."""

    first: float = 0
    last: float = np.inf

    def holds(self, sample: Sample) -> Flags:
        """Return a mask of the sample's rows that lie in the span."""
        return (sample.seconds >= self.first) & (sample.seconds <= self.last)


_ALWAYS, _NEVER = _Span(), _Span(np.inf)


@dataclass(frozen=True)
class Channel:
    """Something that a version may or may not report, and the metrics that are made of it."""

    noun: str
    table: str
    flags: tuple[str, ...]
    """SQL expressions. A row reports the channel if any of them is true."""
    metrics: tuple[str, ...]
    most_strays: int = _MOST_STRAYS

    def reported(self, samples: Samples) -> Flags:
        """Return a mask of the rows of the channel's table that report it."""
        return self.reported_in(samples[self.table])

    def reported_in(self, sample: Sample) -> Flags:
        reported: Flags = np.logical_or.reduce([sample.flags(each) for each in self.flags])
        return reported


QUESTIONS = Channel("questions", "sessions", ("asked",), ("pushback", "reask"))
ANSWERS = Channel("answers", "sessions", ("answered",), ("non_answer",))
TOOLS = Channel("tool calls", "sessions", ("tools_sent",), ("tool_error", "steps"))
ERRORS = Channel("`error`", "turns", ("error_sent",), ("error",))
_THUMBS_DOWN = Channel("thumbs-downs", "sessions", ("thumbs_down",), ("thumbs_down", "approval"), _MOST_STRAY_FEEDBACK)
_THUMBS_UP = Channel("thumbs-ups", "sessions", ("thumbs_up",), ("approval",), _MOST_STRAY_FEEDBACK)
_FEEDBACK = Channel(
    "feedback", "sessions", ("thumbs_up", "thumbs_down", "correction"), ("correction",), _MOST_STRAY_FEEDBACK
)
CHANNELS = (QUESTIONS, ANSWERS, TOOLS, ERRORS, _THUMBS_DOWN, _THUMBS_UP, _FEEDBACK)


def turns_without_failure(samples: Samples) -> tuple[int, int]:
    """Return how many of control's turns and of the canary's were sent with `error` set to false."""
    turns = samples["turns"]
    return turns.rows.count(ERRORS.reported(samples) & ~turns.flags("failed"))


class OneSidedSignals:
    """Restricts the tests of some samples to what both versions report. `warnings` then says what was left out."""

    def __init__(self, samples: Samples, *, ignore_time: bool) -> None:
        self._samples, self._sessions, self._ignore_time = samples, samples["sessions"], ignore_time
        self._left_out: list[tuple[str, str, _Span]] = []
        """A metric's key, why it is not compared, and the span in which it is."""
        self.ignores_outcomes = self.declares_only_failures = False
        if all(self._sessions.rows.sizes) or all(samples["turns"].rows.sizes):
            for channel in CHANNELS:
                self._align(channel)
            self._align_voting()
            self._align_completion()

    @property
    def ignored_signs(self) -> set[str]:
        """The keys of the metrics that are not compared at all."""
        return {key for key, _, span in self._left_out if span == _NEVER}

    def warnings(self, guards: Collection[str], *, mostly_inferred: bool) -> Iterator[ReportWarning]:
        """Yield a note on what is left out, and a block if the canary has much of a sign that is left out."""
        sessions, left_out = self._sessions, []
        for key, cause, span in self._left_out:
            if key in guards or (key in FAILURE_SIGNS and "completion" in guards):
                left_out.append((key, cause, span, self._sessions_with(key) & ~span.holds(sessions)))
        if self.ignores_outcomes:
            failed = sessions.known("outcome") & ~sessions.flags("outcome")
            left_out.append(("failed outcomes", "Only the canary declares outcomes", _NEVER, failed))
        by_cause: dict[tuple[str, _Span], list[str]] = {}
        alarms = []
        for key, cause, span, unseen in left_out:
            if sessions.rows.count(unseen)[1] >= checks.OVERDUE_REPORTS:
                by_cause.setdefault((cause, span), []).append(key)
                if where := _alarming_part(sessions, unseen, self._alarming(key, mostly_inferred)):
                    alarms.append(f"{cause}, so {key} in {where} cannot be compared.")
        if alarms:
            advice = "Have both versions report the same things, or decide by hand."
            yield ReportWarning.block("missing_signal", " ".join([*alarms, advice]))
        elif by_cause:
            notes = (
                f"{cause}, so the tests leave out {humanize.natural_list(keys)}{' at other times' * (span != _NEVER)}."
                for (cause, span), keys in by_cause.items()
            )
            yield ReportWarning.note("first_reported", " ".join(notes))

    def _align(self, channel: Channel) -> None:
        """Restrict the tests of a channel's metrics to the rows on which both versions report the channel."""
        sample, reported = self._samples[channel.table], channel.reported(self._samples)
        if not reported.any() or not all(sample.rows.sizes) or self._silence_is_real(channel):
            return
        reported = _without_strays(sample, reported, channel.table, channel.most_strays)
        control, canary = sample.rows.count(reported)
        if not control:
            cause, span = f"Only the canary reports {channel.noun}", _NEVER
        elif not canary:
            # Any other silence of the canary flatters it, and is a fault of coverage.
            cause, span = f"Only control reports {channel.noun}", _NEVER if channel is ANSWERS else _ALWAYS
        else:
            span = _ALWAYS if self._ignore_time else _common_span(sample, reported, alone=channel is ANSWERS)
            ends = [
                f"{word} {time_text(end)}"
                for word, end in zip(("since", "until"), span, strict=True)
                if 0 < end < np.inf
            ]
            cause = f"The versions have both reported {channel.noun} only {' and '.join(ends)}"
        if channel is ANSWERS and span == _NEVER:
            # Every question of a version that sends no answers would pass for a non-answer.
            sample.mark_unknown(metric_named("non_answer").value, canary=not canary)
        if span != _ALWAYS:
            keys = list(channel.metrics)
            # Where control has no handoffs without its tool calls, they are calls of a tool.
            if channel is TOOLS and self._only_canary_has(sample.flags("handoff") & ~span.holds(sample)):
                keys.append("handoff")
            for key in keys:
                self._leave_out(key, cause, span)
        elif channel in (QUESTIONS, TOOLS) and control and canary and self._share_differs(reported):
            # A version that sends these with fewer of its sessions would show fewer of their failures.
            for key in channel.metrics:
                if key != "steps":
                    sample.restrict_tests(metric_named(key).value, rows=channel.reported_in)

    def _silence_is_real(self, channel: Channel) -> bool:
        """Return whether control may be reporting nothing because nothing of the kind happens to it."""
        if channel is ERRORS:
            return not turns_without_failure(self._samples)[1]
        if channel is not _THUMBS_DOWN or not (found := self._design_for(self._sessions.flags("thumbs_up"))):
            return False
        # Where the canary's voters have turned from up to down, its thumbs-downs are no new button.
        design, thumbs_up = found
        return design.sums(thumbs_up).difference < 0 and checks.coverage_differs(design, thumbs_up)

    def _align_voting(self) -> None:
        """Leave out thumbs-downs where many more of the canary's users vote. Only `approval` can then compare votes."""
        thumbs_up = self._sessions.flags("thumbs_up")
        if self._only_canary_has(thumbs_up) or not (found := self._design_for(thumbs_up)):
            return
        if checks.has_risen(found[0].sums(found[1]), 1.3):
            self._leave_out("thumbs_down", "Many more of the canary's users vote", _NEVER)

    def _align_completion(self) -> None:
        """Infer completion again for the tests, without the signs and outcomes that only one version reports."""
        sessions = self._sessions
        declared, completed = sessions.known("outcome"), sessions.flags("outcome")
        on_control, on_canary = sessions.rows.count(declared)
        control_size, canary_size = sessions.rows.sizes
        # Outcomes that are sent only on failure are like errors that are sent only when they happen.
        self.declares_only_failures = not completed.any() and on_canary * control_size > on_control * canary_size
        self.ignores_outcomes = bool(control_size and completed.any() and self._only_canary_has(declared, _MOST_STRAYS))
        cuts = [(FAILURE_SIGNS[key].bit, span) for key, _, span in self._left_out if key in FAILURE_SIGNS]
        if not cuts and not self.ignores_outcomes:
            return

        def infer(sample: Sample) -> Flags:
            signs = sample.known_values("failure_signs").astype(np.uint16)
            for bit, span in cuts:
                signs[~span.holds(sample)] &= ~np.uint16(bit)
            return np.where(sample.known("outcome") & (not self.ignores_outcomes), sample.flags("outcome"), signs == 0)

        if self.ignores_outcomes:
            sessions.restrict_tests("outcome", rows=no_rows)
        sessions.restrict_tests("completed", values=infer)

    def _leave_out(self, key: str, cause: str, span: _Span) -> None:
        metric = metric_named(key)
        sample = self._samples[metric.table]
        sample.restrict_tests(metric.value, rows=span.holds)
        self._left_out.append((key, cause, span))

    def _only_canary_has(self, flags: Flags, most_strays: int = _MOST_STRAY_FEEDBACK) -> bool:
        control, canary = self._sessions.rows.count(_without_strays(self._sessions, flags, "sessions", most_strays))
        return bool(canary and not control)

    def _design_for(self, flags: Flags) -> tuple[Design, Flags] | None:
        """Return the sessions' design and the flags of its rows, or None if there is no design or no flag is set."""
        trial = self._sessions.trial(ignore_time=self._ignore_time)
        design = trial.design(USER_CORRELATION) if flags.any() else None
        return None if design is None else (design, trial.tested(flags))

    def _share_differs(self, flags: Flags) -> bool:
        """Return whether one version has the flag on a third more of its sessions, and provably on more."""
        rows = self._sessions.rows
        low, high = sorted(count / size for count, size in zip(rows.count(flags), rows.sizes, strict=True))
        found = self._design_for(flags) if high > low * 4 / 3 else None
        return found is not None and checks.coverage_differs(*found)

    def _sessions_with(self, key: str) -> Flags:
        """Return a mask of the sessions that are seen to have a sign of failure."""
        sessions, metric = self._sessions, metric_named(key)
        if metric.table == "turns":
            ending: Flags = sessions.known_values("failure_signs").astype(np.uint16) & FAILURE_SIGNS[key].bit != 0
            return ending
        if metric.better == "higher" or metric.unit != "share":
            return np.zeros_like(sessions.rows.canary)
        # A version that sends no answers has no non-answers to be seen.
        return sessions.flags(metric.value) & (sessions.flags("answered") if key in ANSWERS.metrics else True)

    def _alarming(self, key: str, mostly_inferred: bool) -> float:
        """Return the share of the canary's sessions above which a sign that is left out holds a promotion."""
        if not mostly_inferred or key not in FAILURE_SIGNS:
            return _ALARMING
        up, down = (self._sessions.flags(kind) for kind in ("thumbs_up", "thumbs_down"))
        among_voters = (
            key == "thumbs_down" and self._only_canary_has(down) and up.any() and not self._only_canary_has(up)
        )
        return _ALARMING_AMONG_VOTERS if among_voters else _ALARMING_FAILURES


def _without_strays(sample: Sample, reported: Flags, table: str, most_strays: int) -> Flags:
    """Return the reports, less control's where those are all strays or are in sessions that also met the canary."""
    rows = sample.rows
    own, canary = rows.count(reported & (rows.canary | ~sample.flags(MIXED)) if table == "sessions" else reported)
    silent = own <= most_strays and own * rows.sizes[1] <= _STRAY_PART * canary * rows.sizes[0]
    return reported & rows.canary if canary and silent else reported


def _common_span(sample: Sample, reported: Flags, *, alone: bool) -> _Span:
    """Return the span in which both versions report: from the later first report to control's last.

    An end is set only where chance cannot explain the silence beyond it. The other version must have reported during
    that silence, unless a silence matters even `alone`.
    """
    rows, counts, span = sample.rows, sample.rows.count(reported), _ALWAYS

    def is_silence(during: Flags, canary: bool) -> bool:
        silent, others = rows.count(during)[canary], rows.count(reported & during)[not canary]
        due = silent * counts[canary] / (rows.sizes[canary] - silent)
        return due >= checks.OVERDUE_REPORTS and (alone or others >= checks.OVERDUE_REPORTS)

    for canary in (False, True):
        if counts[canary] < rows.sizes[canary]:
            seconds = sample.seconds.compress(reported & (rows.canary == canary))
            first, last = int(seconds.min()), int(seconds.max())
            if is_silence(sample.seconds < first, canary):
                span = span._replace(first=max(span.first, first))
            if not canary and is_silence(sample.seconds > last, canary):
                span = span._replace(last=last)
    return span


def _alarming_part(sessions: Sample, unseen: Flags, most: float) -> str:
    """Return how many of the canary's sessions have a sign, in words, if that is too many in all or lately."""
    own, seconds = unseen[sessions.rows.canary], sessions.seconds[sessions.rows.canary]
    if own.mean() > most:
        return f"{own.mean():.1%} of the canary's sessions"
    lately = own[np.argsort(seconds, kind="stable")[-_LATEST_SESSIONS:]].mean()
    return f"{lately:.0%} of the canary's latest sessions" if lately > most + _LATELY_MORE else ""
