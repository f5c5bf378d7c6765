"""Keeps a sign of failure out of the tests for as long as only one version reports it.

A canary that is the first to send votes, tool calls, texts or `error` has failures that control has too, unseen.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import humanize
import numpy as np

from canaryloop.analysis.metrics import metric_named
from canaryloop.analysis.report import ReportWarning
from canaryloop.analysis.samples import Sample, Samples, time_text
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.signals import FAILURE_SIGNS

# A sign that cannot be compared still holds a promotion if this share of the canary's rows have it.
_ALARMING = 0.2
# Where few outcomes say how sessions went, less of a sign of failure is enough, and far less of thumbs-downs beside a
# control whose users do vote.
_ALARMING_FAILURES, _ALARMING_AMONG_VOTERS = 0.12, 0.02


@dataclass(frozen=True)
class Channel:
    """Something that a version may or may not report, and the metrics that are made of it."""

    noun: str
    table: str
    flags: tuple[str, ...]
    """A row reports it if any of these is true."""
    metrics: tuple[str, ...]

    def reported(self, samples: Samples) -> Flags:
        reported: Flags = np.logical_or.reduce([samples[self.table].flags(each) for each in self.flags])
        return reported


QUESTIONS = Channel("questions", "sessions", ("asked",), ("pushback", "reask"))
ANSWERS = Channel("answers", "sessions", ("answered",), ("non_answer",))
TOOLS = Channel("tool calls", "sessions", ("tools_sent",), ("tool_error", "steps"))
ERRORS = Channel("the field `error`", "turns", ("error_sent",), ("error",))
_THUMBS_DOWN = Channel("thumbs-downs", "sessions", ("thumbs_down",), ("thumbs_down", "approval"))
_THUMBS_UP = Channel("thumbs-ups", "sessions", ("thumbs_up",), ("approval",))
_FEEDBACK = Channel("feedback", "sessions", ("thumbs_up", "thumbs_down", "correction"), ("correction",))
CHANNELS = (QUESTIONS, ANSWERS, TOOLS, ERRORS, _THUMBS_DOWN, _THUMBS_UP, _FEEDBACK)


class FirstReports:
    """Restricts the tests of the samples that it is given. `warnings` then says what was left out."""

    def __init__(self, samples: Samples, *, ignore_time: bool) -> None:
        self._samples, self._sessions, self._ignore_time = samples, samples["sessions"], ignore_time
        self._left_out: list[tuple[str, str, float]] = []
        """A metric's key, why it is not compared, and the second from which it is."""
        self.ignores_outcomes = False
        for channel in CHANNELS:
            self._align(channel)
        self._align_voting()
        self._align_completion()

    @property
    def ignored_signs(self) -> set[str]:
        """The keys of the metrics that are not compared at all."""
        return {key for key, _, second in self._left_out if second == np.inf}

    def warnings(self, guards: Collection[str], *, mostly_inferred: bool) -> Iterator[ReportWarning]:
        """Yield a note on what is left out, and a block if the canary has much of a sign that is left out."""
        by_cause: dict[tuple[str, float], list[str]] = {}
        alarms = []
        for key, cause, second in self._left_out:
            if key in guards or (key in FAILURE_SIGNS and "completion" in guards):
                share, count = self._unseen(key, second)
                if count >= checks.OVERDUE_REPORTS:
                    by_cause.setdefault((cause, second), []).append(key)
                    if share > self._alarming(key, mostly_inferred):
                        alarms.append(f"{cause}, so the canary's {key} of {share:.1%} cannot be compared.")
        if self.ignores_outcomes:
            failed = self._sessions.known("outcome") & ~self._sessions.flags("outcome")
            share = self._sessions.rows.count(failed)[1] / self._sessions.rows.sizes[1]
            by_cause["Only the canary declares outcomes", np.inf] = ["its outcomes"]
            if share > _ALARMING:
                alarms.append(
                    f"Only the canary declares outcomes, and {share:.1%} of its sessions are declared failed."
                )
        if alarms:
            advice = "Have both versions report the same things, or decide by hand."
            yield ReportWarning.block("missing_signal", " ".join([*alarms, advice]))
        elif by_cause:
            notes = (
                f"{cause}, so the tests leave out {humanize.natural_list(keys)}{' until then' * (second < np.inf)}."
                for (cause, second), keys in by_cause.items()
            )
            yield ReportWarning.note("first_reported", " ".join(notes))

    def _align(self, channel: Channel) -> None:
        sample, reported = self._samples[channel.table], channel.reported(self._samples)
        control, canary = sample.rows.count(reported)
        if not (control or canary) or not all(sample.rows.sizes) or self._silence_is_real(channel, reported):
            return
        if not control:
            cause, second = f"Only the canary reports {channel.noun}", np.inf
        elif not canary and channel is ANSWERS:
            cause, second = f"Only control reports {channel.noun}", np.inf
        elif canary and not self._ignore_time and (second := _late_start(sample, reported, alone=channel is ANSWERS)):
            cause = f"The versions have both reported {channel.noun} only since {time_text(second)}"
        else:
            return
        keys = list(channel.metrics)
        if channel is TOOLS and not np.any(sample.flags("handoff") & ~sample.rows.canary & (sample.seconds < second)):
            # Control's handoffs may be calls of a tool.
            keys.append("handoff")
        for key in keys:
            self._leave_out(key, cause, second)

    def _silence_is_real(self, channel: Channel, reported: Flags) -> bool:
        """Whether control may report nothing because nothing happens to it."""
        if channel is ERRORS:
            turns = self._samples["turns"]
            return not turns.rows.count(reported & ~turns.flags("failed"))[1]
        # Where the canary's voters have turned from up to down, its thumbs-downs are no new button.
        return channel is _THUMBS_DOWN and self._thumbs_up_changed(fell=True)

    def _align_voting(self) -> None:
        """Where many more users vote either way on the canary, only `approval` can compare the votes."""
        if all(self._sessions.rows.count(self._sessions.flags("thumbs_up"))) and self._thumbs_up_changed(fell=False):
            self._leave_out("thumbs_down", "Many more of the canary's users vote", np.inf)

    def _thumbs_up_changed(self, *, fell: bool) -> bool:
        sessions = self._sessions
        thumbs_up, trial = sessions.flags("thumbs_up"), sessions.trial(ignore_time=self._ignore_time)
        design = trial.design(USER_CORRELATION) if thumbs_up.any() else None
        if design is None:
            return False
        sums = design.sums(trial.tested(thumbs_up))
        return checks.has_fallen(sums, 0.9) if fell else checks.has_risen(sums, 1.3)

    def _leave_out(self, key: str, cause: str, second: float) -> None:
        metric = metric_named(key)
        sample = self._samples[metric.table]
        earlier = sample.seconds < second
        if key != "handoff" or np.any(sample.flags(metric.value) & earlier):
            sample.restrict_tests(metric.value, rows=~earlier)
            self._left_out.append((key, cause, second))

    def _align_completion(self) -> None:
        sessions = self._sessions
        declared = sessions.known("outcome")
        control, canary = sessions.rows.count(declared)
        self.ignores_outcomes = bool(canary and not control and sessions.rows.sizes[0])
        cuts = [(FAILURE_SIGNS[key].bit, second) for key, _, second in self._left_out if key in FAILURE_SIGNS]
        if not cuts and not self.ignores_outcomes:
            return
        signs = sessions.known_values("failure_signs").astype(np.uint16)
        for bit, second in cuts:
            signs[sessions.seconds < second] &= ~np.uint16(bit)
        if self.ignores_outcomes:
            sessions.restrict_tests("outcome", rows=np.zeros_like(declared))
            sessions.restrict_tests("completed", values=signs == 0)
        else:
            sessions.restrict_tests("completed", values=np.where(declared, sessions.flags("outcome"), signs == 0))

    def _unseen(self, key: str, second: float) -> tuple[float, int]:
        """Return the share and the number of the canary's rows that have a sign and are left out of its test."""
        metric = metric_named(key)
        sample = self._samples[metric.table]
        if metric.better == "higher" or metric.unit != "share":
            return 0.0, 0
        # A version that sends no answers has no non-answers to be seen.
        seen = sample.flags(metric.value) & (sample.flags("answered") if key in ANSWERS.metrics else True)
        count = sample.rows.count(seen & (sample.seconds < second))[1]
        return count / sample.rows.sizes[1], count

    def _alarming(self, key: str, mostly_inferred: bool) -> float:
        if not mostly_inferred or key not in FAILURE_SIGNS:
            return _ALARMING
        ups, downs = (self._sessions.rows.count(self._sessions.flags(kind))[0] for kind in ("thumbs_up", "thumbs_down"))
        return _ALARMING_AMONG_VOTERS if key == "thumbs_down" and ups and not downs else _ALARMING_FAILURES


def _late_start(sample: Sample, reported: Flags, *, alone: bool) -> int:
    """Return the second of a version's first report, if chance cannot explain its silence before that. Otherwise 0.

    The other version must have reported meanwhile, unless a silence matters even `alone`.
    """
    rows, start = sample.rows, 0
    for canary, count in enumerate(rows.count(reported)):
        if count == rows.sizes[canary]:
            continue
        first = int(sample.seconds.compress(reported & (rows.canary == bool(canary))).min())
        earlier = sample.seconds < first
        silent, others = rows.count(earlier)[canary], rows.count(reported & earlier)[not canary]
        due = silent * count / (rows.sizes[canary] - silent)
        if due >= checks.OVERDUE_REPORTS and (alone or others >= checks.OVERDUE_REPORTS):
            start = max(start, first)
    return start
