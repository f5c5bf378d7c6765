"""Weighs the evidence of quality on which completion rests, and fits completion's margin to that evidence."""

from collections.abc import Collection
from dataclasses import replace

import humanize
import numpy as np

from canaryloop.analysis.comparison.guards import JUDGE_MARGIN, Guard, completion_margin
from canaryloop.analysis.comparison.report import CompletionBasis, MetricResult
from canaryloop.analysis.comparison.samples import Sample
from canaryloop.analysis.metrics.definitions import JUDGE_KEY, SCORE_PREFIX, format_value, metric_named
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.signals import FAILURE_SIGNS, SIGNALS

# With fewer visible failures than this, completion says less than a score of the answers does.
_THIN_FAILURES = 0.01
# The variance of a judge that passes four answers in five.
_JUDGE_VARIANCE = 0.16
# From this share of declared outcomes on, completion is hardly diluted, and the rate among them says no more.
_NEARLY_ALL = 0.8
# So many sessions with next to no evidence are no longer just an early rollout.
_MANY_SESSIONS = 1000


class CompletionEvidence:
    """The evidence of quality in a sample whose tests have been restricted to what both versions report."""

    def __init__(self, sessions: Sample, kinds_sent: set[str], *, assume_enough: bool | None = None) -> None:
        """`assume_enough` settles whether enough users have given evidence, for a plan whose sessions are made up."""
        self._sessions, self._assume_enough = sessions, assume_enough
        self._is_measured = metric_named("completion").is_measured(kinds_sent)
        self._tested = sessions.known(sessions.for_tests("completed"))
        declared = sessions.known(sessions.for_tests("outcome"))
        if not self._tested.any():
            # A warning says why nothing is tested. The evidence is there all the same.
            self._tested, declared = sessions.known("completed"), sessions.known("outcome")
        self._declared = declared
        self.declared_share = self._share(declared)
        telling = declared.copy()
        for signal in SIGNALS:
            # Re-asks that a rule finds in the text are too often harmless to show how a session went.
            if (signal.sent_as and signal.key in kinds_sent) or signal.key == "pushback":
                name = sessions.for_tests(signal.column)
                telling |= sessions.flags(name) & sessions.known(name)
        self._telling = telling & ~sessions.rows.canary & self._tested
        self._control = max(1, sessions.rows.count(self._tested)[0])
        failed = self._tested & ~sessions.flags(sessions.for_tests("completed"))
        self._failing = sessions.rows.count(failed)[0] / self._control
        self._judged_by_score = False

    @property
    def informative(self) -> Flags:
        """A mask of control's sessions that show how they went, well or badly."""
        return self._telling & self._is_measured

    @property
    def mostly_inferred(self) -> bool:
        return self.declared_share < 0.5

    @property
    def partly_inferred(self) -> bool:
        return self.declared_share < _NEARLY_ALL

    def adjust(self, guards: dict[str, Guard], measured: Collection[str], judged_share: float = 0) -> dict[str, Guard]:
        """Return the guards with completion's margin undiluted, and with a score in its place where it says little.

        `judged_share` is the share of control's sessions that have the judge's score.
        """
        if "completion" not in guards:
            return guards
        guards, completion = dict(guards), guards["completion"]
        if self.partly_inferred:
            informative_share = int(self._telling.sum()) / self._control
            margin = completion_margin(
                completion.margin.most, declared=self.declared_share, telling=informative_share, failing=self._failing
            )
            guards["completion"] = replace(completion, margin=margin)
        elif not guards.get("declared_completion", completion).holds_promotion:
            del guards["declared_completion"]
        scores = [key for key in guards if key.startswith(SCORE_PREFIX) and key in measured]
        says_little = self._failing < _THIN_FAILURES or not self._is_enough()
        if scores == [JUDGE_KEY] and not says_little:
            # The time to a proof goes with the variance over the squared margin. The quicker guard decides.
            size = float(guards["completion"].margin.at(self._failing))
            says_little = judged_share * JUDGE_MARGIN**2 / _JUDGE_VARIANCE > size**2 / (self._failing + size)
        if scores and self.mostly_inferred and says_little:
            self._judged_by_score = True
            guards["completion"] = replace(guards["completion"], holds_promotion=False)
            if scores == [JUDGE_KEY]:
                guards[JUDGE_KEY] = replace(guards[JUDGE_KEY], holds_promotion=True)
        return guards

    def shortfall(self, guards: Collection[str]) -> str | None:
        """Return why no promotion is possible for want of evidence, or None if there is enough.

        The text is empty where the cause is too few users, which the verdict says anyway.
        """
        if "completion" not in guards or self._judged_by_score or self._is_enough():
            return None
        if not self._is_measured:
            lack = "Nothing shows whether the answers are any good, and a promotion needs that."
        elif min(self._sessions.rows.users) >= FEWEST_USERS:
            lack = (
                "Too little shows whether the answers are any good. A promotion needs an outcome, feedback, a signal "
                f"or pushback from {FEWEST_USERS} users a version, of a kind that both versions report."
            )
        else:
            return ""
        return (
            f"{lack} The quickest way is to send an `outcome` when a session ends (with the Python client, "
            "`loop.outcome(True, session_id)`), or users' thumbs as `feedback`. To judge on cost and latency alone, "
            "name them as the guards."
        )

    def is_lacking(self, guards: Collection[str]) -> bool:
        """Return whether there is a shortfall that more traffic of the same kind will not soon end."""
        rows = self._sessions.rows
        enough_traffic = rows.sizes[0] >= _MANY_SESSIONS if self._is_measured else min(rows.users) >= FEWEST_USERS
        return bool(self.shortfall(guards)) and enough_traffic

    def basis(self, declared: MetricResult, ignored_signs: Collection[str]) -> CompletionBasis | None:
        """Return what completion rests on. `declared` is the result of `declared_completion`."""
        if not self._is_measured or not self._tested.any():
            return None
        inferred = self._tested & ~self._declared
        present = int(np.bitwise_or.reduce(self._sessions.known_values("failure_signs")[inferred].astype(np.uint16)))
        signs = [key for key, sign in FAILURE_SIGNS.items() if present & sign.bit and key not in ignored_signs]
        inference = f"signs of failure ({humanize.natural_list(signs) if signs else 'none that both versions report'})"
        if not inferred.any():
            description = "Completion rests on declared outcomes."
        elif not self.declared_share:
            description = f"Completion is inferred from {inference}, with no declared outcome."
        else:
            description = (
                f"Completion rests on declared outcomes in {self.declared_share:.1%} of sessions, and on {inference} "
                f"in the others. Among declared outcomes, {format_value(declared.canary, 'share')} of the canary's "
                f"sessions completed, against {format_value(declared.control, 'share')} of control's."
            )
        return CompletionBasis(declared_share=self.declared_share, signs=signs, description=description)

    def _is_enough(self) -> bool:
        """Return whether enough of control's users show how their sessions went, and as many of the canary's would."""
        if self._assume_enough is not None:
            return self._is_measured and self._assume_enough
        users = self._sessions.rows.user[self._telling]
        on_control = int(np.count_nonzero(np.diff(users, prepend=-1)))
        due_on_canary = users.size * self._sessions.rows.count(self._tested)[1] / self._control
        return self._is_measured and min(on_control, due_on_canary) >= FEWEST_USERS

    def _share(self, flags: Flags) -> float:
        rows = self._sessions.rows
        return sum(rows.count(flags & self._tested)) / max(1, sum(rows.count(self._tested)))
