"""Finds the fields and signals that a version has stopped sending. Once that is fixed, the tests count from the fix."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from canaryloop.analysis.comparison.completion import CompletionEvidence
from canaryloop.analysis.comparison.one_sided_signals import ANSWERS, ERRORS, QUESTIONS, TOOLS, turns_without_failure
from canaryloop.analysis.comparison.report import ReportWarning
from canaryloop.analysis.comparison.samples import Sample, Samples, no_rows, time_text
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.statistics.changes import period_of_fix
from canaryloop.analysis.statistics.classic import plain_values
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design
from canaryloop.analysis.statistics.trial import Trial
from canaryloop.signals import SIGNALS

# A table, a field of its rows, that field in words, and the other values that are made of it.
_FIELDS = (
    ("sessions", "outcome", "a declared outcome", ("completed",)),
    ("sessions", "cost_usd", "a known cost", ()),
    ("turns", "latency_ms", "a latency", ()),
)
_MOST_FIXES = 3
# With more sessions than this unpriced, what they cost could change the verdict.
_MOST_UNPRICED = 0.02
# The same for sessions whose cost is unknown for any reason, such as one turn that has none.
_MOST_UNKNOWN = 0.3
_FEWEST_PRICED = 200
# Texts, tool calls and `error` come with most rows, so a longer silence is needed to tell a fault from one odd client.
_OVERDUE_FIELDS = 30
_ONLY_SENT = [signal for signal in SIGNALS if signal.sent_as and not signal.found_in]


@dataclass
class Coverage:
    """Checks that both versions send what the guards need.

    Where a gap has been fixed, the samples' tests are restricted to the time since. Any other gap becomes a fault.
    """

    samples: Samples
    ignore_time: bool
    faults: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)

    def check_fields(self, *, skip_outcomes: bool) -> None:
        """Check that the versions have outcomes, costs and latencies on the same share of their rows."""
        for table, expression, noun, made_of_it in _FIELDS:
            if expression == "outcome" and skip_outcomes:
                continue
            sample = self.samples[table]
            has = sample.known(expression)
            second, differs = _fixed_since(sample, has, self.ignore_time)
            later = sample.seconds >= second
            if second:
                self._test_from(
                    sample, (expression, *made_of_it), second, f"The versions' {table} have had {noun} alike"
                )
            if differs:
                control, canary = plain_values(sample.rows.where(later), has[later])
                assert control is not None and canary is not None
                self.faults.append(
                    f"{canary:.1%} of the canary's {table} have {noun}, against {control:.1%} of control's."
                )
                if made_of_it and canary > control:
                    # Declared completion is lower than inferred, whatever the canary does.
                    for each in (expression, *made_of_it):
                        sample.restrict_tests(each, rows=no_rows)

    def check_signals(self, guards: Collection[str], evidence: CompletionEvidence) -> None:
        """Check that the canary still reports the signals that the guards are made of."""
        sessions = self.samples["sessions"]
        known = sessions.known("handoff")
        rows = sessions.rows if known.all() else sessions.rows.where(known)
        handed_off = sessions.known_values("handoff") > 0
        if (overdue := checks.overdue(rows, handed_off)) >= checks.OVERDUE_HANDOFFS:
            silence = "has stopped handing off" if handed_off[rows.canary].any() else "has never handed off"
            self.faults.append(f"The canary {silence}, where about {overdue:,.0f} handoffs were due.")
        for channel in (QUESTIONS, ANSWERS, TOOLS, ERRORS):
            if not set(channel.metrics).isdisjoint(guards) and (channel is not ERRORS or self._error_is_due()):
                sample, reported = self.samples[channel.table], channel.reported(self.samples)
                self._check_silence(sample, reported, channel.noun, _OVERDUE_FIELDS)
        if "completion" in guards and evidence.partly_inferred:
            self._check_reactions(evidence.mostly_inferred)

    def check_costs(self) -> float:
        """Check that cost is known well enough to guard. Return a version's share of unpriced sessions, if too high."""
        sessions = self.samples["sessions"]
        if unpriced := self._unfixed_share(sessions.flags("unpriced"), _MOST_UNPRICED):
            return unpriced
        known, tested = sessions.known("cost_usd"), sessions.for_tests("cost_usd") == "cost_usd"
        if tested and all(sessions.rows.count(known)) and (unknown := self._unfixed_share(~known, _MOST_UNKNOWN)):
            self.faults.append(
                f"The cost of {unknown:.1%} of a version's sessions is unknown, since a turn of theirs has none. "
                'Send `"cost_usd": 0` for a turn that uses no model, or `canaryloop.cost_usd` on its span.'
            )
        return 0.0

    def _unfixed_share(self, lacks_cost: Flags, most: float) -> float:
        """Return the larger of the versions' shares of sessions with no cost, or 0 if that is low or was fixed."""
        sessions = self.samples["sessions"]
        share = max(each or 0 for each in plain_values(sessions.rows, lacks_cost))
        if share <= most:
            return 0.0
        # Costs were fixed after the last sessions that lack one, if enough have come since on each version.
        second = int(np.quantile(sessions.seconds[lacks_cost], 0.99, method="higher")) + 1
        later = sessions.seconds >= second
        sizes, left = sessions.rows.count(later), sessions.rows.count(lacks_cost & later)
        if any(size < _FEWEST_PRICED or count > most * size for size, count in zip(sizes, left, strict=True)):
            return share
        self._test_from(sessions, ("cost_usd",), second, "Sessions have had a cost")
        return 0.0

    def warnings(self) -> Iterator[ReportWarning]:
        if self.faults:
            advice = (
                "Check that both versions report the same things: the verdict goes on by itself once they do. "
                "If the difference is real, decide by hand."
            )
            yield ReportWarning.block("missing_signal", " ".join([*self.faults, advice]))
        if self.fixes:
            yield ReportWarning.note("mended", " ".join(self.fixes))

    def _test_from(self, sample: Sample, expressions: Collection[str], second: int, what: str) -> None:
        for expression in expressions:
            sample.restrict_tests(expression, rows=lambda each: each.seconds >= second)
        control, canary = sample.estimate_count(sample.seconds < second)
        self.fixes.append(
            f"{what} since {time_text(second)}. The tests that need it leave out the {control:,} earlier ones "
            f"on control and the {canary:,} on the canary."
        )

    def _check_silence(self, sample: Sample, reported: Flags, noun: str, most_overdue: float) -> None:
        control, canary = sample.rows.count(reported)
        if control and canary < sample.rows.sizes[1] and checks.overdue(sample.rows, reported) >= most_overdue:
            self.faults.append(
                f"The canary {'has stopped sending' if canary else 'sends no'} {noun}, though control does."
            )

    def _error_is_due(self) -> bool:
        """Return whether all the canary's turns should have `error`. Some versions send it only on a failure."""
        turns = self.samples["turns"]
        control, canary = turns_without_failure(self.samples)
        return bool(control and (canary or not turns.rows.count(ERRORS.reported(self.samples))[1]))

    def _check_reactions(self, mostly_inferred: bool) -> None:
        """Check that the canary still gets its users' reactions. Inferred completion would not show their loss."""
        sessions = self.samples["sessions"]
        trial = sessions.trial(ignore_time=self.ignore_time)
        design = trial.design(USER_CORRELATION)
        if design is None or min(design.rows.users) < FEWEST_USERS:
            return
        faults = len(self.faults)
        for key in ("thumbs_up", "copy") if mostly_inferred else ():
            flags = sessions.flags(metric_named(key).value)
            if flags.any() and checks.has_fallen(design.sums(trial.tested(flags)), 0.5):
                control, canary = plain_values(sessions.rows, flags)
                self.faults.append(f"{key} has fallen to {canary:.1%} of the canary's sessions, from {control:.1%}.")
        down = sessions.flags("thumbs_down")
        if down.any():
            votes = down | sessions.flags("thumbs_up")
            lost_votes, lost_downs = (-design.sums(trial.tested(flags)).difference for flags in (votes, down))
            # Voters who have turned from down to up are not lost.
            if lost_votes > lost_downs / 2:
                self._check_silence(sessions, down, "thumbs-downs", checks.OVERDUE_REPORTS)
        # Each kind may come from a source of its own, so the others do not vouch for it.
        for signal in _ONLY_SENT:
            if signal.failure_sign and not signal.is_vote:
                self._check_silence(sessions, sessions.flags(signal.column), f"`{signal.key}`", checks.OVERDUE_REPORTS)
        if len(self.faults) == faults:
            reacted = np.logical_or.reduce([sessions.flags(signal.column) for signal in _ONLY_SENT])
            self._check_silence(sessions, reacted, "feedback or signals", checks.OVERDUE_REPORTS)


def _fixed_since(sample: Sample, has: Flags, ignore_time: bool) -> tuple[int, bool]:
    """Return the second at which a gap in coverage was last fixed, or 0, and whether coverage differs since then."""
    if has.all() or not has.any():
        return 0, False
    trial, second = sample.trial(ignore_time=ignore_time), 0
    for _ in range(_MOST_FIXES + 1):
        design = trial.design(USER_CORRELATION)
        if design is None or not checks.coverage_differs(design, trial.tested(has)):
            return second, False
        if (bucket := _bucket_of_fix(design, trial.tested(has))) is None:
            break
        later = trial.rows.bucket >= bucket
        trial, has, second = Trial(trial.rows.where(later), ignore_time=False), has[later], sample.second_of(bucket)
    return second, True


def _bucket_of_fix(design: Design, has: Flags) -> int | None:
    period = period_of_fix(design.periods(has))
    if period is None:
        return None
    bucket = design.first_bucket(period)
    return bucket if min(design.rows.where(design.rows.bucket >= bucket).users) >= FEWEST_USERS else None
